"""Telling a trial's own failure from one that a restart, or only the user, can mend."""

from ..errors import GradetuneError, first_line, full_disk

_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory")


class TrialFailure(Exception):
    """These settings cannot be trained. The trial fails, and the study goes on."""


class OutOfTime(Exception):
    """The trial would not end within the study's budget. It keeps any epochs that it has scored."""


class TooSlow(OutOfTime):
    """Its member would grade fewer answers a second than the study asks for."""


class PassTooLarge(Exception):
    """A pass of several answers ran out of memory. The trial can go on from its checkpoint with fewer."""

    def __init__(self, tokens: int) -> None:
        super().__init__(tokens)
        self.tokens = tokens


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in _OUT_OF_MEMORY)
    )


def trial_failure(error: BaseException) -> str | None:
    """Why the trial failed, if running it again would end the same way."""
    if isinstance(error, TrialFailure):
        return str(error)
    if is_out_of_memory(error):
        return (
            f"Out of memory ({first_line(error)}), which smaller micro-batches cannot mend. Use "
            "train.activation_checkpointing, model.lora, more cluster.workers or a higher "
            "cluster.zero_stage. `gradetune plan` shows what fits."
        )
    return None


def study_failure(error: BaseException) -> GradetuneError | None:
    """The error to stop the whole study with, if no trial can do better until the user acts."""
    return error if isinstance(error, GradetuneError) else full_disk(error)
