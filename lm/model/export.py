"""`python -m lm.model.export VERSION DIR`: a version as a plain Hugging Face model folder."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import torch

from lm.errors import CodedError, UserError, error_to_json
from lm.model import lora, weights
from lm.model.checkpoint import resolve_weights_directory
from lm.model.versions import Manifest
from lm.processes import attach_to_parent
from lm.schema import GPT_RECIPE
from lm.transcript import Transcript


def export_version(version_directory: Path, output_directory: Path) -> None:
    """Write a version as a Hugging Face model, with its adapter merged in if it has one.

    `output_directory` is created atomically, and must be missing or empty.
    """
    manifest = Manifest.read(version_directory)
    if manifest.report.recipe != GPT_RECIPE:
        raise CodedError("recipe_not_exported", recipe=manifest.report.recipe)
    if output_directory.exists() and (
        output_directory.is_file() or any(output_directory.iterdir())
    ):
        raise CodedError("export_in_the_way", path=str(output_directory))
    weights_directory = resolve_weights_directory(version_directory, manifest.base)
    dtype = torch.bfloat16 if weights.read_config(weights_directory).is_large else torch.float32
    model = weights.load_model(weights_directory, torch.device("cpu"), dtype)
    if manifest.base:
        lora.merge_adapter(lora.load_adapter(version_directory, model), model)
    tokenizer = weights.read_tokenizer(weights_directory)
    transcript = Transcript(tokenizer, manifest.marks, model.config.max_position_embeddings)
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_directory.parent) as temp_directory:
        staging_directory = Path(temp_directory, "model")
        staging_directory.mkdir(mode=0o700)
        weights.save_model(model, transcript, staging_directory)
        if output_directory.exists():
            output_directory.rmdir()
        staging_directory.rename(output_directory)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lm.model.export", description=__doc__)
    parser.add_argument("version", type=Path)
    parser.add_argument("target", type=Path, metavar="DIR")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        attach_to_parent()
    try:
        try:
            export_version(options.version.resolve(), options.target)
        except weights.READ_ERRORS as error:
            raise CodedError("export_failed", cause=str(error)) from None
    except UserError as error:
        print(json.dumps({"error": error_to_json(error)}))
        sys.exit(1)


if __name__ == "__main__":
    main()
