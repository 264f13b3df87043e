"""Collectives in the two groups that a predicate splits each wave into."""

from pytest_gpulimits import CapPolicy, Device

from ._checks import Array, check_array
from ._launch import Launcher

# The columns of the output. r is a member's rank. Where a shift or xor names no member, a member
# keeps its own value. The votes are 1 for true and -1 for false, so that no result need be zero.
COLLECTIVES = (
    "barrier",  # The value of member r + 1, cyclically, through shared memory.
    "broadcast",  # From member 0.
    "any",
    "all",
    "none",
    "reduce",  # The sum.
    "exclusive_scan",  # Starts at 1 in the branch taken, and at 2 in the other.
    "inclusive_scan",
    "shift_left",  # From r + 2.
    "shift_right",  # From r - 2.
    "select",  # From the member as far from the end as r is from the start.
    "permute_by_xor",  # From r ^ 2.
)


def ballot_groups(
    device: Device,
    branch: Array,
    values: Array,
    votes: Array,
    out: Array,
    *,
    policy: CapPolicy = CapPolicy.OVERFLOW_ONLY,
) -> None:
    """Thread i joins the lanes of its wave that share branch[i]. Its results go to out[i]."""
    check_array(device, "branch", branch, [None], ["bool"])
    check_array(device, "values", values, branch.shape, ["int32"])
    check_array(device, "votes", votes, branch.shape, ["bool"])
    check_array(device, "out", out, [branch.size, len(COLLECTIVES)], ["int32"])
    if branch.size % device.wave_size:
        raise ValueError(
            f"branch has {branch.size:,} lanes; give whole waves of {device.wave_size}"
        )
    args = len(COLLECTIVES), branch, values, votes, out
    kernel = "ballot_groups.ballot_groups"
    Launcher(device, policy).each(kernel, [], branch.size, *args, block=128)
