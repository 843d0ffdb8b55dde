"""The options that several commands have."""

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of text.")
match_option = click.option("--match", help="Only traces with this text in their path below PATH.")
rank_option = click.option("--rank", type=int, help="Only traces of this rank.")
updates_per_step_option = click.option(
    "--updates-per-step",
    type=click.IntRange(min=1),
    help="End a step after this many updates, in place of the rules.",
)
