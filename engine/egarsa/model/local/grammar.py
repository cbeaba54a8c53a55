"""The grammar that holds an answer to the audit schema."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from llguidance import LLMatcher, LLTokenizer

from egarsa.audit.schema import Form, json_schema

# Any layout that a model was trained on must pass, or the grammar would steer it. Only the length is bounded.
WHITESPACE = r"[\x20\x0A\x0D\x09]{1,40}"


@dataclass
class Grammar:
    """What all the answers of one form share."""

    tokenizer: Any
    vocabulary: LLTokenizer
    end_tokens: list[int]
    form: Form
    constrained: bool

    def new_matcher(self) -> LLMatcher | None:
        return self._compiled.deep_copy() if self.constrained else None

    @cached_property
    def _compiled(self) -> LLMatcher:
        layout = {"whitespace_pattern": WHITESPACE, "json_allow_general_unicode_escapes": True}
        schema = json_schema(self.form) | {"x-guidance": layout}
        rules = f"start: /{WHITESPACE}/? audit\naudit: %json {json.dumps(schema)}"
        return LLMatcher(self.vocabulary, rules, log_level=0)
