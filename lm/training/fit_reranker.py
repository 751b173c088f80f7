"""Fits the reranker for the base of a trained version, from labelled candidates.

Each line of an examples file is a JSON object: `context` (a list of [sender, text]), `speaker`,
optionally `memories` (texts), and `candidates` (a list of [text, label]). A label is 0 for no
sense, 1 for sense, and 2 for sense and substance.
"""

import argparse
import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lm.engine.decoder import create_decoder
from lm.engine.likelihood import score_continuations
from lm.errors import UserError
from lm.model.checkpoint import Checkpoint
from lm.model.device import get_best_device
from lm.reply import reranker
from lm.reply.reply_generator import prepare_reply_model
from lm.reply.reranker import SCALAR_FEATURE_COUNT, Reranker
from lm.schema import Memory, Message
from lm.training.tokenization import add_name_prefixes
from lm.transcript import Transcript

BUNDLED_EXAMPLES = reranker.BUNDLED_DIRECTORY / "examples.jsonl"
L2_PENALTY = 1000  # on standardized hidden states; chosen by cross-validation across chats
SCALAR_L2_PENALTY = 1
MAX_ITERATIONS = 100
FOLD_COUNT = 4


def fit_reranker(features: Tensor, labels: Tensor) -> Reranker:
    """Fit both logistic regressions. `features` is [N, F], and its first column is constant."""
    mean, scale = features.mean(0), features.std(0).clamp(min=1e-6)
    mean[0], scale[0] = 0, 1
    scale[:SCALAR_FEATURE_COUNT] *= (SCALAR_L2_PENALTY / L2_PENALTY) ** 0.5
    standardized = (features - mean) / scale
    targets = _to_targets(labels)
    weights = torch.zeros(2, features.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=MAX_ITERATIONS, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        logits = standardized @ weights.T
        loss = functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
        loss = (loss + L2_PENALTY / 2 * weights.square().sum()) / len(labels)
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    # Fold the standardization into the weights.
    folded_weights = weights.detach() / scale
    folded_weights[:, 0] -= folded_weights @ mean
    return Reranker(folded_weights)


def cross_validate(features: Tensor, labels: Tensor, items: Tensor, folds: Tensor) -> list[float]:
    """Return the held-out AUC for sense and substance, over pairs of candidates of one item.

    `items` and `folds` give each candidate's example index and fold.
    """
    logits = torch.empty(len(labels), 2)
    for fold in folds.unique():
        is_held_out = folds == fold
        weights = fit_reranker(features[~is_held_out], labels[~is_held_out]).weights
        logits[is_held_out] = features[is_held_out] @ weights.T
    is_same_item = items[:, None] == items
    scores = []
    for predicted, target in zip(logits.T, _to_targets(labels).T, strict=True):
        is_pair = is_same_item & (target[:, None] > target)
        scores.append(float((predicted[:, None] > predicted)[is_pair].float().mean()))
    return scores


def compute_features(checkpoint: Checkpoint, examples: Iterable[dict[str, Any]]) -> list[Tensor]:
    """Return the features [candidates, F] of each of `examples`, from one forward pass each."""
    original = checkpoint.transcript
    special_tokens = replace(original.special_tokens, prefixes={})
    anonymous = Transcript(original.tokenizer, special_tokens, original.window)
    prefix_cache = create_decoder(checkpoint.model, max_slots=1).prefix_cache
    features = []
    for example in examples:
        names = dict(enumerate(dict.fromkeys([example["speaker"], *dict(example["context"])])))
        transcript = add_name_prefixes(anonymous, list(names), names)
        person_ids = {name: person for person, name in names.items()}
        context = [Message(person_ids[sender], text) for sender, text in example["context"]]
        memories = [Memory(Message(0, text), None, 1) for text in example.get("memories", [])]
        prompt = transcript.build_context(context) + transcript.build_memory_note(0, memories)
        continuations = transcript.encode([text for text, _ in example["candidates"]])
        sequences = score_continuations(
            prefix_cache, prompt + transcript.get_prefix(0), continuations
        )
        rows = [reranker.extract_features(one.logprobs, one.features) for one in sequences]
        features.append(torch.stack(rows))
    return features


def fit_for_version(version_directory: Path, example_files: Sequence[Path]) -> str:
    """Fit and save a reranker for every version of the same base, and return a summary."""
    checkpoint = Checkpoint.load(version_directory, get_best_device())
    if not (checkpoint.is_pretrained and checkpoint.transcript.special_tokens.lines):
        raise UserError(f"Version {version_directory.name} is not an adapter on a base.")
    checkpoint = replace(checkpoint, model=prepare_reply_model(checkpoint.model))
    lines = [line for file in example_files for line in file.read_bytes().splitlines()]
    examples = [json.loads(line) for line in lines if line.strip()]
    features = torch.cat(compute_features(checkpoint, examples))
    rows = [(index, label) for index, one in enumerate(examples) for _, label in one["candidates"]]
    items, labels = torch.tensor(rows).T
    sense, substance = cross_validate(features, labels, items, folds=items % FOLD_COUNT)
    directory = version_directory.parents[1] / reranker.USER_DIRECTORY_NAME
    path = reranker.get_reranker_path(
        directory, reranker.compute_model_fingerprint(checkpoint.model)
    )
    fit_reranker(features, labels).save(path)
    return f"Wrote {path}. Held-out AUC: sense {sense:.2f}, substance {substance:.2f}."


def _to_targets(labels: Tensor) -> Tensor:
    return torch.stack([labels >= 1, labels >= 2], dim=1).float()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lm.training.fit_reranker", description=__doc__)
    parser.add_argument("version", type=Path, help="a version's directory, such as models/KEY/0001")
    parser.add_argument("examples", type=Path, nargs="*", default=[BUNDLED_EXAMPLES])
    options = parser.parse_args()
    try:
        print(fit_for_version(options.version.resolve(), options.examples))
    except (UserError, OSError) as error:
        sys.exit(str(error))
    except (ValueError, KeyError, TypeError) as error:
        sys.exit(f"An examples file has an invalid line: {error!r}")


if __name__ == "__main__":
    main()
