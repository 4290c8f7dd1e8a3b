//! What ten times as many breakpoints, or libraries, cost.

use super::{Bench, median_time, report};
use crate::shell::{self, Result, run};
use std::fs;
use std::process::Command;

const FEW: usize = 200;
const MANY: usize = 2000;

const LOADER: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
  char name[32];
  for (int k = 0; k < atoi(words[1]); k++) {
    sprintf(name, "./library%d.so", k);
    if (!dlopen(name, RTLD_NOW)) return 1;
  }
}"#;

/// What is done for each, the program, and the script for so many.
type Case = (&'static str, &'static str, fn(usize) -> String);

const CASES: [Case; 3] = [
    ("temporary breakpoints, set and then hit", "./calls", |count| {
        let set: String = (0..count).map(|number| format!("tbreak f{number}\n")).collect();
        format!("{set}run\n{}", "continue\n".repeat(count))
    }),
    ("libraries, with a pending breakpoint", "./loader", |count| {
        format!("break nowhere\nrun {count}\n")
    }),
    ("libraries, with a breakpoint in each", "./loader", |count| {
        format!("break own\nrun {count}\n")
    }),
];

pub fn run_all(bench: &Bench) -> Result {
    let directory = shell::target_directory().join("scaling-benchmark");
    fs::create_dir_all(&directory)?;
    let each = |line: fn(usize) -> String| (0..MANY).map(line).collect::<String>();
    let functions = each(|number| format!("void f{number}(void) {{}}\n"));
    let calls = format!("{functions}int main(void) {{\n{}}}\n", each(|it| format!("f{it}();\n")));
    let sources = [
        ("calls", &*calls, &[][..]),
        ("loader", LOADER, &[]),
        ("library", "void own(void) {}", &["-shared", "-fPIC"]),
    ];
    for (name, source, flags) in sources {
        let file = format!("{name}.c");
        fs::write(directory.join(&file), source)?;
        run(Command::new("gcc")
            .args(["-g", &file, "-o", name])
            .args(flags)
            .current_dir(&directory))?;
    }
    for number in 0..MANY {
        fs::copy(directory.join("library"), directory.join(format!("library{number}.so")))?;
    }
    for (work, program, script) in CASES {
        let time = |count| {
            fs::write(directory.join("script"), script(count))?;
            let mut debugger = bench.debugger(&["source script"]);
            median_time(debugger.arg(program).current_dir(&directory), "exited normally")
        };
        report(&format!("{MANY} {work}"), time(MANY)?, &format!("{FEW}"), time(FEW)?);
    }
    Ok(())
}
