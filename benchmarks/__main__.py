"""Usage: python -m benchmarks [WORD ...], which runs the workloads whose name has every word."""

import argparse
import os
import sys
from pathlib import Path

import cv2
import kornia
import tensorflow as tf
import torch

from benchmarks import (
    chart,
    crf,
    elementwise,
    extend,
    filters,
    fused_optimizers,
    gradients,
    harness,
    image,
    memory,
    nn,
    optimizers,
    trees,
)
from tf_plugin._cli import main as tf_plugin_main


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="keep the workloads whose name has all of these")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=15, help="turns for each contender")
    parser.add_argument("--scale", type=int, default=1, help="multiplies every size")
    parser.add_argument("--memory", action="store_true", help="also print peak memory")
    parser.add_argument("--sst", type=Path, help="the Stanford Sentiment Treebank's train.txt")
    parser.add_argument("--chart", type=Path, help="draws the ratios")
    arguments = parser.parse_args()

    tf.config.threading.set_intra_op_parallelism_threads(arguments.threads)
    tf.config.threading.set_inter_op_parallelism_threads(arguments.threads)
    tf.get_logger().setLevel("ERROR")  # Some peers are traced for each batch, on purpose.
    cv2.setNumThreads(arguments.threads)
    torch.set_num_threads(arguments.threads)
    if arguments.memory and not memory.sees_tensors():
        parser.error("--memory cannot see into TensorFlow's pool; set TF_ENABLE_ONEDNN_OPTS=0")
    tf_plugin_main(["info"])
    print(f"OpenCV {cv2.__version__}, Kornia {kornia.__version__}, PyTorch {torch.__version__}")
    print("A ratio is the peer's time over ours.\n")

    areas = nn, crf, fused_optimizers, optimizers, image, filters, gradients, elementwise, extend
    builders = {k: v for area in areas for k, v in area.builders(arguments.scale).items()}
    if arguments.sst:
        builders |= trees.builders(arguments.scale, arguments.sst)
    else:
        print("The tree workloads are left out: they need --sst.\n")
    names = [name for name in builders if all(word in name for word in arguments.words)]
    if not names:
        parser.error("no workload matches; they are:\n" + "\n".join(builders))
    outcomes = []
    for name in names:
        outcomes += harness.report(name, builders[name](), arguments.rounds, arguments.memory)
    if arguments.chart:
        chart.draw(outcomes, arguments.chart)
    missed = sum(outcome.missed for outcome in outcomes)
    print(f"\n{missed} targets missed")
    return 1 if missed else 0


sys.exit(main())
