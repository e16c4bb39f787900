"""One module per trainer, with its row format, reward adapter and arguments."""

from cuegate_assets.config.training import TrainerName
from cuegate_assets.training.exports import TrainerAdapter
from cuegate_assets.training.trainers.easyr1 import EASYR1
from cuegate_assets.training.trainers.llamafactory import LLAMAFACTORY
from cuegate_assets.training.trainers.swift import SWIFT
from cuegate_assets.training.trainers.verl import VERL

TRAINERS: dict[TrainerName, TrainerAdapter] = {
    "verl": VERL,
    "swift": SWIFT,
    "easyr1": EASYR1,
    "llamafactory": LLAMAFACTORY,
}


def get_trainer_arguments_file_name(trainer_name: TrainerName) -> str:
    return f"{trainer_name}_arguments.txt"


def list_trainer_support_and_args_files(trainer_name: TrainerName) -> list[str]:
    """Return the names of the trainer's files that cover all datasets of an output directory."""
    return [*TRAINERS[trainer_name].support_files, get_trainer_arguments_file_name(trainer_name)]
