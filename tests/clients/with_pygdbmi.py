"""A stop in a kernel, driven through GDB/MI by pygdbmi."""

import os
import time
import tty
import unittest
from pathlib import Path
from typing import Any

from pygdbmi.gdbcontroller import GdbController

Record = dict[str, Any]

# Only a hang takes this long, however busy the machine is.
PATIENCE = 120


def marked(name: str, marker: str) -> int:
    lines = Path(os.environ["SOURCES"], name).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// @{marker}"))


class Session(unittest.TestCase):
    def setUp(self) -> None:
        command = [os.environ["WAVEBREAK"], "--nx", "--quiet", "--interpreter=mi3"]
        self.debugger = GdbController(command, time_to_check_for_additional_output_sec=0.01)
        self.addCleanup(self.debugger.exit)
        self.records: list[Record] = []
        self.seen = 0

    def next_record(self, kind: str, message: str | None = None) -> Record:
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            for record in self.records[self.seen :]:
                self.seen += 1
                if record["type"] == kind and message in (None, record["message"]):
                    return record
            self.records += self.debugger.get_gdb_response(1, raise_error_on_timeout=False)
        self.fail(f"no {kind} {message} in {self.records}")

    def ask(self, command: str, expected: str = "done") -> Any:
        self.debugger.write(command, read_response=False)
        result = self.next_record("result")
        self.assertEqual(result["message"], expected, result)
        return result["payload"]

    def resume(self, command: str) -> Any:
        self.ask(command, "running")
        return self.next_record("notify", "stopped")["payload"]

    def test_lanes_and_reverse_steps(self) -> None:
        line = marked("gpu/blur.hip", "call")
        self.ask(f"-file-exec-and-symbols {os.environ['PROGRAM_blur']}")
        self.resume("-exec-run --start")
        self.ask("record")
        self.assertIn("reverse", self.ask("-list-target-features")["features"])
        self.ask(f'-break-insert -t -c "i == 326" blur.hip:{line}')
        stop = self.resume("-exec-continue")
        self.assertEqual((stop["reason"], stop["hit-lanes"], stop["frame"]["func"]), ("breakpoint-hit", "6", "blur"))
        self.assertEqual(self.ask("-var-create total * sum")["lane-id"], "6")
        self.resume("-exec-next")
        self.assertEqual(self.ask("-var-update --all-values *")["changelist"][0]["value"], "3912")
        self.assertEqual(self.ask("-data-evaluate-expression --lane 7 sum")["value"], "3924")
        self.assertEqual(len(self.ask("-lane-info")["lanes"]), 64)
        self.assertEqual(self.resume("-exec-next --reverse")["frame"]["line"], str(line))
        self.assertEqual(self.resume("-exec-continue --reverse")["reason"], "no-history")

    def test_containers_follow_their_contents(self) -> None:
        self.ask("-enable-pretty-printing")
        self.ask(f"-file-exec-and-symbols {os.environ['PROGRAM_growing']}")
        self.ask(f"-break-insert growing.cc:{marked('host/growing.cc', 'turn')}")
        self.resume("-exec-run")
        made = self.ask("-var-create list * squares")
        self.assertEqual((made["displayhint"], made["dynamic"], made["has_more"]), ("array", "1", "1"))
        self.assertEqual([it["value"] for it in self.ask("-var-list-children 1 list")["children"]], ["0"])
        self.ask("-var-create map * names")
        self.assertEqual([it["value"] for it in self.ask("-var-list-children 1 map")["children"]], ["0", '"x"'])
        self.resume("-exec-continue")
        (change,) = self.ask("-var-update 1 list")["changelist"]
        self.assertEqual((change["new_num_children"], change["new_children"][0]["value"]), ("2", "1"))
        self.ask("-var-assign list.[1] 41")
        self.assertEqual(self.ask("-data-evaluate-expression squares.back()")["value"], "41")

    def test_an_interrupt_ends_a_call(self) -> None:
        self.ask(f"-file-exec-and-symbols {os.environ['PROGRAM_blur']}")
        self.resume("-exec-run --start")
        self.ask("-gdb-set unwind-on-signal on")
        self.debugger.write('-data-evaluate-expression "(unsigned) sleep(100000)"', read_response=False)
        self.ask("-exec-interrupt", "error")
        self.next_record("result")
        self.assertEqual(self.ask("-stack-info-frame")["frame"]["func"], "main")
        self.assertEqual(self.resume("-exec-continue")["reason"], "exited-normally")

    def test_failed_calls_and_assignments_are_announced(self) -> None:
        self.ask(f"-file-exec-and-symbols {os.environ['PROGRAM_copies']}")
        self.ask("-catch-hiperr")
        stop = self.resume("-exec-run")
        self.assertEqual((stop["hiperr-code"], stop["hiperr-name"]), ("101", "hipErrorInvalidDevice"))
        self.assertTrue(stop["hiperr-str"])
        self.debugger.write("-data-evaluate-expression total=9", read_response=False)
        self.assertEqual(self.next_record("notify", "memory-changed")["payload"]["len"], "0x4")
        self.assertEqual(self.next_record("result")["payload"]["value"], "9")

    def test_a_second_interface_hears_of_the_first(self) -> None:
        master, side = os.openpty()
        with open(master, "r+b", buffering=0) as terminal, open(side, "rb"):
            tty.setraw(side)

            def line_starting(start: bytes) -> bytes:
                return next(line for line in terminal if line.startswith(start))

            self.ask(f"-file-exec-and-symbols {os.environ['PROGRAM_growing']}")
            self.ask(f"new-ui mi {os.ttyname(side)}")
            self.ask("-break-insert main")
            self.assertIn(b'func="main()"', line_starting(b"=breakpoint-created"))
            terminal.write(b"5-exec-run\n")
            self.assertEqual(line_starting(b"5^"), b"5^running\n")
            self.assertIn(b'reason="breakpoint-hit"', line_starting(b"*stopped"))
            self.assertEqual(self.next_record("notify", "stopped")["payload"]["frame"]["func"], "main")
        # The first goes on when the second has gone.
        self.assertEqual(self.resume("-exec-continue")["reason"], "exited-normally")

    def test_the_program_cannot_pose_as_a_record(self) -> None:
        self.ask("-file-exec-and-symbols /usr/bin/printf")
        self.ask(r"""-exec-arguments '*stopped,reason="forged"\n^done\n\033[2J'""")
        self.ask('-break-insert "open', "error")
        self.assertEqual(self.resume("-exec-run")["reason"], "exited-normally")
        output = "".join(record["payload"] for record in self.records if record["type"] == "target")
        self.assertEqual(output, '*stopped,reason="forged"\n^done\n\x1b[2J')


if __name__ == "__main__":
    unittest.main()
