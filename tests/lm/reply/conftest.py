import pytest

from lm.training import tokenization
from tests.support.base_models import build_base_tokenizer

NAMES = {1: "Ann", 2: "bo", 3: "Cy"}


@pytest.fixture(scope="session")
def line_transcript():
    transcript = tokenization.create_line_transcript(build_base_tokenizer("llama"), 4096)
    return tokenization.add_name_prefixes(transcript, list(NAMES), NAMES)
