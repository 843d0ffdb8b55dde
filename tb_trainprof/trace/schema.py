"""The parts of a Kineto event that we read, and the table and columns each goes to."""

from math import nan
from typing import Any

from msgspec import Raw, Struct, field

NULL = -(2**63)
NO_TEXT = Raw(b"null")
# What an absent argument is. Numbers stay numbers, so that a column of them is packed in one call.
ABSENT = {int: NULL, float: nan, str: None, Raw: NO_TEXT}


class Args(Struct, gc=False, frozen=True):
    external_id: int | None = field(default=NULL, name="External id")
    index: int | None = field(default=NULL, name="Ev Idx")
    python_id: int | None = field(default=NULL, name="Python id")
    sequence: int | None = field(default=NULL, name="Sequence number")
    forward_thread: int | None = field(default=NULL, name="Fwd thread id")
    inputs: Raw = field(default=NO_TEXT, name="Concrete Inputs")
    dtypes: Raw = field(default=NO_TEXT, name="Input type")
    dims: Raw = field(default=NO_TEXT, name="Input Dims")
    old_dims: Raw = field(default=NO_TEXT, name="Input dims")
    stack: str | None = field(default=None, name="Call stack")
    correlation: int | None = NULL
    # [memory] and [OutOfMemory]
    reserved: int | None = field(default=NULL, name="Total Reserved")
    allocated: int | None = field(default=NULL, name="Total Allocated")
    change: int | None = field(default=NULL, name="Bytes")
    device_id: int | None = field(default=NULL, name="Device Id")
    device_type: int | None = field(default=NULL, name="Device Type")
    address: int | None = field(default=NULL, name="Addr")
    # device work
    device: int | None = NULL
    bytes: int | None = NULL
    size: int | None = NULL
    grid: Raw = NO_TEXT
    block: Raw = NO_TEXT
    registers: int | None = field(default=NULL, name="registers per thread")
    shared_memory: int | None = field(default=NULL, name="shared memory")
    blocks_per_sm: float | None = field(default=nan, name="blocks per SM")
    occupancy: float | None = field(default=nan, name="est. achieved occupancy %")
    direction: str | None = None
    task_type: str | None = field(default=None, name="Task Type")  # Ascend
    # streams and the waits between them. Other events use these keys for text, such as HIP's pointers.
    stream: Any = NULL
    wait_on_stream: Any = NULL
    event_correlation: Any = field(default=NULL, name="wait_on_cuda_event_record_corr_id")
    # collectives
    collective: str | None = field(default=None, name="Collective name")
    elements_in: int | None = field(default=NULL, name="In msg nelems")
    elements_out: int | None = field(default=NULL, name="Out msg nelems")
    dtype: str | None = None
    group_size: int | None = field(default=NULL, name="Group size")
    group: str | int | None = field(default=None, name="Process Group Name")
    members: Raw = field(default=NO_TEXT, name="Process Group Ranks")
    sender: Any = field(default=NULL, name="Src Rank")
    receiver: Any = field(default=NULL, name="Dst Rank")
    # thread names, and files that hold several ranks
    name: str | int | None = None
    rank: int | None = None


class Event(Struct, gc=False):
    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: int | str | None = None
    tid: int | str | None = None
    ts: Any = None
    dur: Any = nan
    id: Any = None  # of a flow
    args: Args = Args()


COLLECTIVE_DETAILS = {
    "elements_in": int,
    "elements_out": int,
    "dtype": str,
    "group_size": int,
    "group": str,
    "members": Raw,
    "sender": int,
    "receiver": int,
}
SYNC_COLUMNS = ("correlation", "device", "stream", "wait_on_stream", "event_correlation")
_COLLECTIVE = {"collective": str, **COLLECTIVE_DETAILS}
_OPERATOR = {
    "external_id": int,
    "sequence": int,
    "forward_thread": int,
    "dims": Raw,
    "old_dims": Raw,
    "dtypes": Raw,
    "inputs": Raw,
    "stack": str,
    **_COLLECTIVE,
}
_WORK = {
    "correlation": int,
    "device": int,
    "stream": int,
    "bytes": int,
    "size": int,
    "direction": str,
    "grid": Raw,
    "block": Raw,
    "registers": int,
    "shared_memory": int,
    "blocks_per_sm": float,
    "occupancy": float,
    **_COLLECTIVE,
}
# The arguments that become columns, for each kind of event.
COLUMNS: dict[str, dict[str, type]] = {
    "operator": _OPERATOR,
    "label": _OPERATOR,
    "runtime": {"correlation": int, "bytes": int, "size": int},
    "frame": {"python_id": int},
    "kernel": _WORK,
    "copy": _WORK,
    "memset": _WORK,
    "memory": dict.fromkeys(
        ["index", "device_type", "device_id", "address", "change", "allocated", "reserved"], int
    ),
    "extra": {"task_type": str, **dict.fromkeys(SYNC_COLUMNS, int)},
}
MEMORY_NAMES = ("[memory]", "[OutOfMemory]")

_KINDS = {
    "cpu_op": "operator",
    "operator": "operator",
    "user_annotation": "label",
    "python_function": "frame",
    "kernel": "kernel",
    "mtia_ccp_events": "kernel",
    "gpu_memcpy": "copy",
    "memcpy": "copy",
    "gpu_memset": "memset",
    "memset": "memset",
}


def kind_of(category: str) -> str:
    """The kind of a range in this category."""
    category = category.lower()
    if category.endswith(("runtime", "_driver")):
        return "runtime"
    return _KINDS.get(category, "extra")
