//! Start, `break`, `run`, `bt` and quit on programs with much debug information, beside gdb and
//! lldb.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Bench, median, peak_megabytes, report, report_figure, timed};
use crate::packages;
use crate::shell::{self, Result, run as run_command};

const UNITS: usize = 180;
const PRINT_PEAK: &str = "shell grep VmHWM /proc/$PPID/status";

/// Much of the standard library, instantiated as a large C++ project's files each do.
const UNIT: &str = r#"
#include <bits/stdc++.h>
template <int N> struct Record { std::string name; std::vector<std::array<int, N>> rows; };
template <int N> static size_t fill(const std::string &key) {
  std::map<std::string, std::shared_ptr<Record<N>>> sorted;
  std::unordered_map<int, std::deque<Record<N>>> hashed;
  sorted[key] = std::make_shared<Record<N>>();
  hashed[N].push_back(*sorted[key]);
  return sorted.size() + hashed.size();
}
extern "C" size_t work() { return fill<1>("a") + fill<2>("b") + fill<3>("c") + std::regex_match("a", std::regex("a+")); }
"#;

/// Links one unit many times over, which is far quicker than compiling as many.
fn large_program() -> Result<PathBuf> {
    let directory = shell::target_directory().join("large-program");
    let program = directory.join("large");
    if program.exists() {
        return Ok(program);
    }
    fs::create_dir_all(&directory)?;
    let tool = |name: &str, arguments: &[&str]| {
        run_command(Command::new(name).current_dir(&directory).args(arguments))
    };
    fs::write(directory.join("unit.cc"), UNIT)?;
    tool("g++", &["-g", "-c", "unit.cc"])?;
    let mut main =
        String::from("int stop_here(int sum) { return sum; }\nint main() {\n  int sum = 0;\n");
    let mut objects = Vec::new();
    for unit in 0..UNITS {
        objects.push(format!("unit{unit}.o"));
        tool("objcopy", &[&format!("--redefine-sym=work=work{unit}"), "unit.o", &objects[unit]])?;
        writeln!(main, "  {{ long work{unit}(); sum += work{unit}(); }}")?;
    }
    fs::write(directory.join("main.c"), main + "  return stop_here(sum) == 0;\n}\n")?;
    let objects: Vec<&str> = objects.iter().map(String::as_str).collect();
    tool(
        "gcc",
        &[&["-g", "main.c"], &objects[..], &["-lstdc++", "-lm", "-o", "unfinished"]].concat(),
    )?;
    fs::rename(directory.join("unfinished"), &program)?;
    objects.iter().try_for_each(|object| fs::remove_file(directory.join(object)))?;
    Ok(program)
}

fn compare(bench: &Bench, title: &str, program: &Path, function: &str, arguments: &str) -> Result {
    let stop = format!("break {function}");
    let start = format!("run {arguments}");
    let commands = [&*stop, &*start, "bt", PRINT_PEAK];
    let mut ours = bench.debugger(&commands);
    let mut gdb = super::host::gdb(&commands);
    let mut lldb = super::host::lldb(&[&format!("b {function}"), &start, "bt"]);
    let time = |command: &mut Command| median(5, || Ok(timed(command, "main")?.0));
    let our_time = time(ours.arg(program))?;
    report(title, our_time, "gdb", time(gdb.arg(program))?);
    report(title, our_time, "lldb", time(lldb.arg(program))?);
    report_figure(
        "its peak memory",
        format!("{:>8} MB, gdb {} MB", peak_megabytes(&mut ours)?, peak_megabytes(&mut gdb)?),
    );
    Ok(())
}

pub fn run(bench: &Bench) -> Result {
    packages::require(&[("python3.11-dbg", "python3.11-dbg"), ("lldb-19", "lldb-19")])?;
    compare(
        bench,
        "python3.11-dbg",
        Path::new("/usr/bin/python3.11-dbg"),
        "Py_RunMain",
        "-c pass",
    )?;
    let program = large_program()?;
    let title =
        format!("a C++ program of {} MB, nearly all DWARF", fs::metadata(&program)?.len() >> 20);
    compare(bench, &title, &program, "stop_here", "")
}
