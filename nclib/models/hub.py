"""Hugging Face's hub: the one model whose revision is fixed, and why a model could not be had."""

from pathlib import Path

from nclib.errors import UserError

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MINILM_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"  # what ships is a difference from these weights


def minilm_weights() -> Path:
    from huggingface_hub import hf_hub_download  # a coder that is in the cache need not wait for it

    try:
        return Path(hf_hub_download(MINILM, "model.safetensors", revision=MINILM_REVISION))
    except Exception as error:  # each version of the hub's client has kinds of its own
        raise UserError(f"icd10cm needs {MINILM}, which {why_not(error)}") from None


def why_not(error: BaseException) -> str:
    """Say why a download failed, as the end of a sentence. transformers wraps the hub's own error."""
    from huggingface_hub import errors

    cause: BaseException | None = error
    while cause:
        if isinstance(cause, errors.GatedRepoError):
            return "is gated: accept its terms on the hub, and set HF_TOKEN to your access token"
        if isinstance(cause, errors.LocalEntryNotFoundError | errors.OfflineModeIsEnabled):
            return (
                "is not in the cache, and the hub cannot be reached. Download it on a machine with a "
                "network, and copy that cache to the folder that HF_HOME names"
            )
        cause = cause.__cause__ or cause.__context__
    return "is no model folder and was not found on the hub. If it is private, set HF_TOKEN"
