"""The `apply_patch` format, in which OpenAI's models edit files under several hosts."""

_FILE_HEADS = ("*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:")


def files_in_patch(patch: str) -> list[str]:
    lines = (line.strip() for line in patch.split("\n"))
    return [line.partition(":")[2].strip() for line in lines if line.startswith(_FILE_HEADS)]
