"""The exceptions that latite raises."""


class LatiteError(Exception):
    """The base of all the others."""


class ModelError(LatiteError):
    """The model is missing, damaged or of another format, or one of its nodes cannot be imported."""

    def __init__(self, message: str, op: str | None = None, node: str | None = None) -> None:
        super().__init__(message)
        self.op = op
        """The op of the node at fault, if there is one."""
        self.node = node
        """That node's name."""


class UnsupportedError(LatiteError):
    """The model has unknown ops, or does not partition as `strict` or `max_partitions` demands."""


class OptionError(LatiteError, ValueError):
    """An option is ill formed, or does not suit the model."""


class ProgramError(LatiteError):
    """The program is missing, damaged or of a newer format."""


class InputError(LatiteError, ValueError):
    """An input, method or state has the wrong name, type or shape."""


class DeviceError(LatiteError):
    """There is no Vulkan device, or it lacks a feature, ran out of memory, was lost or failed the self-test."""


class RunError(LatiteError):
    """A run met bad data, such as an index out of range."""


class ContextFullError(LatiteError):
    """A chat has no room for more tokens. Its conversation is kept."""
