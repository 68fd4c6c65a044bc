"""The usual recipe: transformers' Trainer and pipeline, and Optuna, on the same tokens as gradetune."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import optuna
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSequenceClassification, Trainer, TrainerCallback, TrainingArguments

from gradetune.config.loading import with_overrides
from gradetune.config.schema import Config
from gradetune.data.answers import Answer
from gradetune.data.scale import Scale
from gradetune.data.splits import TrainingData
from gradetune.modeling.backbone import load_architecture, load_tokenizer
from gradetune.modeling.devices import best_device
from gradetune.modeling.prompt import Prompt
from gradetune.modeling.vocabulary import Vocabulary
from gradetune.signals.tagger import Tagger
from gradetune.training.engine import wants_bf16
from gradetune.training.loss import contrastive_terms
from gradetune.tuning.space import Space

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
TAGS = [f"[DIFF{level}]" for level in range(5)]
Row = dict[str, Any]


class Recipe:
    """A classifier whose tags are added tokens."""

    def __init__(self, files: Path, scale: Scale) -> None:
        self.files, self.scale, self.tokenizer = files, scale, load_tokenizer(files)
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.first_tag = len(self.tokenizer)
        self.tokenizer.add_tokens(TAGS)

    def model(self, dtype: torch.dtype = torch.float32) -> Any:
        model = AutoModelForSequenceClassification.from_pretrained(
            self.files, num_labels=len(self.scale), pad_token_id=self.tokenizer.pad_token_id, dtype=dtype
        )
        model.resize_token_embeddings(len(self.tokenizer), mean_resizing=False)
        return model

    def rows(self, answers: Sequence[Answer], config: Config) -> list[Row]:
        prompt, tagger = (
            Prompt(config.prompt, Vocabulary.of(self.tokenizer, load_architecture(self.files))),
            Tagger(config.tagger),
        )
        inputs = prompt.encode(answers, [tagger.tag(a.references, a.student_answer) for a in answers])
        return [
            {
                "input_ids": [t if t >= 0 else self.first_tag - 1 - t for t in one.prefix + one.suffix],
                "prefix": len(one.prefix),
                "labels": self.scale.level(answer),
            }
            for one, answer in zip(inputs, answers, strict=True)
        ]

    def collate(self, rows: Sequence[Row]) -> dict[str, torch.Tensor]:
        """Dynamic padding: to the batch's longest."""
        tokens = pad_sequence(
            [torch.tensor(row["input_ids"]) for row in rows], True, self.tokenizer.pad_token_id
        )
        places = torch.arange(tokens.shape[1])
        mask = places < torch.tensor([len(row["input_ids"]) for row in rows])[:, None]
        batch = {
            "input_ids": tokens,
            "attention_mask": mask.long(),
            "labels": torch.tensor([r["labels"] for r in rows]),
        }
        if "token_type_ids" in self.tokenizer.model_input_names:
            batch["token_type_ids"] = (
                mask & (places >= torch.tensor([r["prefix"] for r in rows])[:, None])
            ).long()
        return batch


def _arguments(config: Config, scratch: str, **more: Any) -> TrainingArguments:
    return TrainingArguments(
        scratch,
        per_device_train_batch_size=config.train.batch_size,
        per_device_eval_batch_size=config.train.batch_size,
        learning_rate=config.train.learning_rate,
        bf16=wants_bf16(config.train, best_device()),
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        remove_unused_columns=False,
        dataloader_pin_memory=torch.cuda.is_available(),
        **more,
    )


def train_in_order(
    recipe: Recipe, rows: Sequence[Row], config: Config, after_step: Callable[[], None]
) -> None:
    """One Trainer step for each batch of `rows`, with cross-entropy alone, which is cheaper than DiffCL."""

    class Watch(TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            after_step()

    with tempfile.TemporaryDirectory() as scratch:
        arguments = _arguments(config, scratch, num_train_epochs=1, train_sampling_strategy="sequential")
        Trainer(recipe.model(), arguments, recipe.collate, list(rows), callbacks=[Watch()]).train()


def search(files: Path, data: TrainingData, config: Config) -> dict[str, Any]:
    """Optuna's defaults, TPE and median pruning, over a padded Trainer with DiffCL's loss."""
    recipe, space = Recipe(files, data.scale), Space(config, data.train)
    epochs: list[float] = []

    def objective(trial: optuna.Trial) -> float:
        space.draw(trial)
        settings, accuracies = with_overrides(config, space.params(trial.params)), list[float]()

        class DiffCl(Trainer):
            def compute_loss(self, model: Any, inputs: Any, return_outputs: bool = False, **_: Any) -> Any:
                if return_outputs:
                    return super().compute_loss(model, inputs, True)
                output, mask = model(**inputs, output_hidden_states=True), inputs["attention_mask"]
                states, pooled = output.hidden_states[-1], inputs.get("token_type_ids")
                if pooled is None:
                    pooled = torch.nn.functional.one_hot(mask.sum(1) - 1, mask.shape[1])
                h = (states * pooled[..., None]).sum(1) / pooled.sum(1, keepdim=True)
                terms = contrastive_terms(h, inputs["labels"], data.scale, settings.loss)
                return output.loss + settings.loss.lambda_ * sum(terms)

        def measure(prediction: Any) -> dict[str, float]:
            accuracies.append(float((prediction.predictions.argmax(1) == prediction.label_ids).mean()))
            epochs.append(accuracies[-1])
            trial.report(max(accuracies), len(accuracies))
            if len(accuracies) < config.train.epochs and trial.should_prune():
                raise optuna.TrialPruned
            return {"accuracy": accuracies[-1]}

        with tempfile.TemporaryDirectory() as scratch:
            schedule = {"num_train_epochs": config.train.epochs, "warmup_steps": config.train.warmup_share}
            arguments = _arguments(config, scratch, eval_strategy="epoch", **schedule)
            train, validation = recipe.rows(data.train, settings), recipe.rows(data.validation, settings)
            DiffCl(
                recipe.model(), arguments, recipe.collate, train, validation, compute_metrics=measure
            ).train()
        return max(accuracies)

    study = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(seed=config.search.seed)
    )
    study.optimize(objective, n_trials=config.search.trials)
    return {"best_validation_accuracy": max(epochs), "epochs": len(epochs)}


def pipeline_of(network: Any, recipe: Recipe) -> Any:
    """A text-classification pipeline with the weights of a causal `Network`."""
    from transformers import pipeline

    model = recipe.model(network.backbone.dtype)
    with torch.no_grad():
        model.get_input_embeddings().weight[recipe.first_tag :] = network.tags.weight
        model.score.weight.copy_(network.head.weight)  # a new head's bias is 0
    return pipeline("text-classification", model=model, tokenizer=recipe.tokenizer, device=best_device())
