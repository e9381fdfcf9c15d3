"""AFF3CT's and Sionna's LTE turbo codes, on our messages and LLRs.

AFF3CT is reached through a program linked to it, which has bits in our order:

    PROGRAM encode K
        K bytes in; 3K + 12 bytes out
    PROGRAM decode K FRAMES ITERATIONS SCALE
        float32 LLRs in; the seconds that decoding took as a float64, and a byte per message bit out

Run by a Python that has Sionna, this file is such a program for it. Sionna has no scale, so 0
stands for its exact decoder and 1 for its max-log one.
"""

import subprocess
import sys

import numpy as np
from timing import best_time


def commands(peers):
    return {"AFF3CT": [peers.aff3ct_turbo], "Sionna": [peers.sionna, __file__]}


def ask(command, *arguments, data):
    words = [*command, *map(str, arguments)]
    return subprocess.run(words, input=data.tobytes(), capture_output=True, check=True).stdout


def peer_decode(command, llr, iterations, scale):
    """Seconds a frame, and the messages."""
    frames, k = len(llr), (llr.shape[1] - 12) // 3
    answer = ask(command, "decode", k, frames, iterations, scale, data=llr)
    message = np.frombuffer(answer[8:], np.uint8).reshape(frames, k)
    return np.frombuffer(answer[:8])[0] / frames, message


def serve_sionna(task, *arguments):
    import torch
    from sionna.phy.fec.turbo import TurboDecoder, TurboEncoder

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)

    def encoder():
        return TurboEncoder(constraint_length=4, rate=1 / 3, terminate=True)

    if task == "encode":
        for k in map(int, arguments):
            message = np.frombuffer(sys.stdin.buffer.read(k), np.uint8)
            sent = encoder()(torch.tensor(message[None], dtype=torch.float32))
            sys.stdout.buffer.write(sent.numpy().astype(np.uint8).tobytes())
        return
    _, frames, iterations, scale = map(float, arguments)
    llr = torch.tensor(-np.frombuffer(sys.stdin.buffer.read(), np.float32).reshape(int(frames), -1))
    decoder = TurboDecoder(
        encoder(), num_iter=int(iterations), algorithm="maxlog" if scale else "map"
    )
    results = []
    seconds = best_time(lambda: results.append(decoder(llr)), seconds=1)
    sys.stdout.buffer.write(np.float64(seconds).tobytes())
    sys.stdout.buffer.write(results[0].numpy().astype(np.uint8).tobytes())


if __name__ == "__main__":
    serve_sionna(*sys.argv[1:])
