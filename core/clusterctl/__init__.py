"""What happens to a compute cluster if? Answered from a file."""

__version__ = "0.1.0"
