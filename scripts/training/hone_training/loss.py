"""The losses. Each is a sum over a sample's action tokens, which a step divides by its whole batch's count of those."""

import torch

from .samples import Sample

MAX_RATIO = 5.0


def sft_loss(logprobs: torch.Tensor, _sample: Sample) -> torch.Tensor:
    return -logprobs.sum()


def cispo_loss(logprobs: torch.Tensor, sample: Sample, kl_weight: float) -> torch.Tensor:
    """CISPO clips the importance ratio and takes no gradient through it, so even a clipped token is learned from."""
    if sample.old_logprobs is None:
        raise ValueError("a sample needs the log-probabilities that it was drawn with")
    ratio = (logprobs.detach() - sample.old_logprobs.to(logprobs)).exp().clamp(max=MAX_RATIO)
    loss = -(ratio * sample.advantage * logprobs).sum()
    if sample.reference_logprobs is not None:
        # This estimate of the KL divergence is never negative, and is 0 where the two models agree.
        log_ratio = sample.reference_logprobs.to(logprobs) - logprobs
        loss = loss + kl_weight * (log_ratio.exp() - log_ratio - 1).sum()
    return loss
