"""ctc-segmentation's side of `alignment.py`, which pipes it lists. It needs no seqtool."""

import pickle
import sys
import time

import ctc_segmentation as peer
import numpy as np


def segment(log_probs, sentences, frame_seconds):
    log_probs = np.array(log_probs, np.float32)
    sentences = [np.array(labels) for labels in sentences]
    classes = [str(i) for i in range(log_probs.shape[1])]
    config = peer.CtcSegmentationParameters(char_list=classes, index_duration=frame_seconds)
    config.blank_transition_cost_zero = True  # It does far better with this than by default.
    start = time.process_time()
    labels, firsts = peer.prepare_token_list(config, sentences)
    times, probs, _ = peer.ctc_segmentation(config, log_probs, labels)
    scored = peer.determine_utterance_segments(config, firsts, probs, times, sentences)
    seconds = time.process_time() - start
    # Its segments include silence on purpose, so it is judged by its first and last labels.
    frames = np.rint(times / frame_seconds)
    spans = [
        (float(frames[first + 1]), float(frames[first + len(sentence)] + 1))
        for first, sentence in zip(firsts, sentences, strict=False)
    ]
    return spans, [float(score) for _, _, score in scored], seconds


results = [segment(*problem) for problem in pickle.load(sys.stdin.buffer)]
pickle.dump(results, sys.stdout.buffer)
