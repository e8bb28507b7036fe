"""What every stage works with."""

from dataclasses import dataclass
from functools import cached_property

from .encoding import TurnEncoder
from .policy import Policy, load_tokenizer, max_sample_tokens
from .run_folder import RunFolder
from .samples import SamplePacker
from .streams import Hone
from .student import Student


@dataclass
class Session:
    run: RunFolder
    student: Student
    hone: Hone
    dtype: str | None = None
    skips_long: bool = False

    @cached_property
    def encoder(self) -> TurnEncoder:
        return TurnEncoder(load_tokenizer(self.run.state.model), self.student.chat_template())

    def new_packer(self) -> SamplePacker:
        return SamplePacker(max_sample_tokens(self.run.state.model), self.skips_long)

    def load_policy(self) -> Policy:
        return Policy.load(self.run.state.model, self.run.checkpoint(self.run.state.latest), self.dtype)
