"""The model that is trained: frozen weights with a LoRA adapter, on a GPU if there is one."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from transformers.utils.quantization_config import Mxfp4Config

from .gguf_adapter import write_gguf_adapter
from .messages import TrainingError
from .recipes import ADAM_BETAS, LORA_ALPHA, MAX_SAMPLE_TOKENS
from .run_folder import OPTIMIZER_FILE
from .samples import Sample

MAX_GRADIENT_NORM = 1.0
MIN_CHECKPOINTED_TOKENS = 2048

Loss = Callable[[torch.Tensor, Sample], torch.Tensor]


def load_tokenizer(name: str) -> Any:
    try:
        return transformers.AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise _not_a_model(name, error) from error


def max_sample_tokens(name: str) -> int:
    config = transformers.AutoConfig.from_pretrained(name)
    return min(MAX_SAMPLE_TOKENS, int(getattr(config, "max_position_embeddings", MAX_SAMPLE_TOKENS)))


def _not_a_model(name: str, error: Exception) -> TrainingError:
    return TrainingError(
        f"the model {name} cannot be loaded: {error}", "give a name on the Hugging Face hub, or a folder"
    )


def _load_base(name: str, dtype: str | None) -> Any:
    has_gpu = torch.cuda.is_available()
    try:
        options: dict[str, Any] = {"dtype": dtype or ("bfloat16" if has_gpu else "float32")}
        config = transformers.AutoConfig.from_pretrained(name)
        if (getattr(config, "quantization_config", None) or {}).get("quant_method") == "mxfp4":
            # No gradient passes through the 4-bit form in which gpt-oss is published.
            options["quantization_config"] = Mxfp4Config(dequantize=True)
        if has_gpu:
            options["device_map"] = "auto"
        if has_gpu and config.model_type == "gpt_oss":
            # Its default attention keeps a score for every pair of tokens, which no GPU holds for a long prompt.
            options["attn_implementation"] = "flex_attention"
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise _not_a_model(name, error) from error
    # A second forward pass is the price of not keeping every layer's activations for a long prompt.
    model.activation_checkpointing_enable()
    return model


class Policy:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimizer = torch.optim.AdamW(self.parameters, betas=ADAM_BETAS, weight_decay=0.0)
        # Dropout would make a token's probability differ from the one that it was sampled with.
        for module in model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0.0

    @staticmethod
    def create(name: str, rank: int, dtype: str | None = None) -> "Policy":
        """A new adapter changes nothing, so the model answers as it did without one."""
        torch.manual_seed(0)
        config = peft.LoraConfig(r=rank, lora_alpha=LORA_ALPHA, target_modules="all-linear", task_type="CAUSAL_LM")
        return Policy(peft.get_peft_model(_load_base(name, dtype), config))

    @staticmethod
    def load(name: str, checkpoint: Path, dtype: str | None = None) -> "Policy":
        policy = Policy(peft.PeftModel.from_pretrained(_load_base(name, dtype), checkpoint, is_trainable=True))
        if (checkpoint / OPTIMIZER_FILE).exists():
            policy.optimizer.load_state_dict(torch.load(checkpoint / OPTIMIZER_FILE, map_location="cpu"))
        return policy

    def save(self, folder: Path, with_optimizer: bool) -> None:
        self.model.save_pretrained(folder, save_embedding_layers=False)
        weights = peft.get_peft_model_state_dict(self.model, save_embedding_layers=False)
        write_gguf_adapter(folder / "adapter.gguf", self.model.config, weights)
        if with_optimizer:
            torch.save(self.optimizer.state_dict(), folder / OPTIMIZER_FILE)

    @contextmanager
    def with_weights_of(self, checkpoint: Path) -> Iterator[None]:
        own = [parameter.detach().clone() for parameter in self.parameters]
        peft.set_peft_model_state_dict(self.model, peft.load_peft_weights(str(checkpoint)))
        try:
            yield
        finally:
            for parameter, value in zip(self.parameters, own, strict=True):
                parameter.data.copy_(value)

    def logprobs(self, sample: Sample) -> torch.Tensor:
        """Returns the log-probability of each action token. No logits are worked out for the prompt's tokens."""
        ids = sample.ids.to(self.model.device, torch.long)
        positions = sample.action_positions.to(self.model.device)
        # Checkpointing is in effect only in training mode, and only a long sample is worth its time.
        self.model.train(len(ids) > MIN_CHECKPOINTED_TOKENS)
        logits: torch.Tensor = self.model(input_ids=ids[None], logits_to_keep=positions - 1, use_cache=False).logits[0]
        return -torch.nn.functional.cross_entropy(logits.float(), ids[positions].to(logits.device), reduction="none")

    def fixed_logprobs(self, sample: Sample) -> torch.Tensor:
        with torch.no_grad():
            return self.logprobs(sample).cpu()

    def step(self, batch: list[Sample], loss_of: Loss, learning_rate: float, on_sample: Callable[[], object]) -> float:
        """Takes one optimizer step, and returns the mean loss of an action token. One sample is in memory at a time."""
        token_count = sum(len(sample.action_positions) for sample in batch)
        mean_loss = 0.0
        for sample in batch:
            try:
                loss = loss_of(self.logprobs(sample), sample) / token_count
                torch.autograd.backward(loss)
            except torch.OutOfMemoryError as error:
                what = f"the GPU has no room for a sample of {len(sample.ids)} tokens"
                raise TrainingError(what, "use more GPUs, or lower the `context` of the model that searches") from error
            mean_loss += loss.item()
            on_sample()
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM).item()
        if not math.isfinite(mean_loss + norm):
            raise TrainingError("the loss is no longer a number", "lower --learning-rate; the last checkpoint is sound")
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        return mean_loss
