"""Stops a program, having written commands for the debugger and what they must print."""

import ctypes
import signal
import sys
import traceback

# A call through ctypes adds no Python frame.
stop = ctypes.CDLL(None)["raise"]
SIGNAL = int(signal.SIGUSR1)


def expect(commands):
    """Gives the signal to stop with, on the line of this call."""
    frames = traceback.extract_stack(sys._getframe(1))
    with open("frames", "w") as file:
        for frame in reversed(frames):
            print(frame.name, frame.filename.split("/")[-1], frame.lineno, file=file)
    with open("commands", "w") as script, open("answers", "w") as answers:
        for command, answer in commands:
            print(command, file=script)
            print(answer, file=answers)
    return SIGNAL


def printed(text, value):
    return f"output {text}\necho \\n", value
