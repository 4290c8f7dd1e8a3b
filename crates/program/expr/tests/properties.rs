//! Seeded random expressions: the evaluator agrees with the C++ compiler, compiled conditions agree
//! with the evaluator, and no text causes a panic. Set `ROUNDS` for a longer search.

mod support;

use std::path::Path;
use std::process::Command;

use support::{AtRest, exercise};
use wb_expr::{Expression, MAX_NESTING};
use wb_symbols::Module;

const DECLARATIONS: &str = "
    signed char c = -7; unsigned char uc = 200; short s = -300; unsigned short us = 65000; int i = \
                            -123456;
    unsigned u = 4000000000u; long l = -5000000000; unsigned long ul = 9000000000000000000ul; bool \
                            yes = true;
    float f = 2.7f; double d = -0.3; int table[4] = {3, -1, 4, 1000}; int *p = table + 1;
    enum Colour { red, green = 5 } colour = green;
    struct Base { long inherited = 11; };
    struct Flags : Base { unsigned low : 3 = 5; int middle : 11 = -9; short whole = 77; } flags, \
                            *link = &flags;
";
const INTEGERS: [&str; 23] = [
    "c",
    "uc",
    "s",
    "us",
    "i",
    "u",
    "l",
    "ul",
    "yes",
    "table[2]",
    "*p",
    "p[-1]",
    "colour",
    "green",
    "flags.middle",
    "link->whole",
    "link->inherited",
    "7",
    "3u",
    "0x80000000",
    "'a'",
    "1L",
    "sizeof(flags)",
];

struct Random(fastrand::Rng);

impl Random {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.0.usize(..choices.len())]
    }

    /// One whose value C++ defines, given wrapping arithmetic.
    fn integer(&mut self, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.pick(&INTEGERS).to_owned() };
        let a = self.integer(depth);
        let b = self.integer(depth / 2);
        match self
            .pick(&["binary", "binary", "binary", "divide", "shift", "unary", "cast", "float"])
        {
            "binary" => {
                format!(
                    "({a} {} {b})",
                    self.pick(&["+", "-", "*", "&", "|", "^", "<", ">=", "==", "!=", "&&", "||"])
                )
            }
            "divide" => format!("({a} {} ({b} & 0xfff | 2))", self.pick(&["/", "%"])),
            "shift" => {
                format!("({a} {} {})", self.pick(&["<<", ">>"]), self.pick(&["1", "5", "31"]))
            }
            "unary" => format!("({}{a})", self.pick(&["-", "~", "!"])),
            "cast" => format!(
                "({}){a}",
                self.pick(&["(char)", "(unsigned short)", "(long)", "(unsigned)", "(bool)"])
                    .trim_matches(['(', ')'])
            ),
            _ => format!(
                "({a} * {} {} {b})",
                self.pick(&["f", "d", "0.1", "1.5f"]),
                self.pick(&["<", ">", "<="])
            ),
        }
    }
}

fn rounds() -> u64 {
    std::env::var("ROUNDS").map_or(600, |rounds| rounds.parse().unwrap())
}

/// Builds and runs a program that prints the value of each expression.
fn program_printing(name: &str, expressions: &[String]) -> (AtRest, String) {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let prints: String = expressions
        .iter()
        .map(|text| format!("__builtin_printf(\"%ld\\n\", (long)({text}));\n"))
        .collect();
    std::fs::write(path.with_extension("cc"), format!("{DECLARATIONS} int main() {{ {prints} }}"))
        .unwrap();
    let mut compiler = Command::new("g++");
    compiler
        .args(["-g", "-w", "-std=c++20", "-fwrapv", "-no-pie", "-o"])
        .args([&path, &path.with_extension("cc")]);
    assert!(compiler.status().unwrap().success());
    let mut context = AtRest::default();
    context.program.add(Module::open(&path).unwrap(), 0);
    (context, String::from_utf8(Command::new(&path).output().unwrap().stdout).unwrap())
}

#[test]
fn values_are_those_that_the_compiler_computes() {
    let expressions: Vec<String> =
        (0..rounds()).map(|seed| Random(fastrand::Rng::with_seed(seed)).integer(3)).collect();
    let (context, printed) = program_printing("arithmetic", &expressions);
    assert_eq!(printed.lines().count(), expressions.len());
    let mut compiled = 0;
    for (text, expected) in expressions.iter().zip(printed.lines()) {
        assert_eq!(exercise(&format!("(long)({text})"), &context), expected, "{text}");
        let test = Expression::parse(&format!("(long)({text}) == (long)({expected}ul)"), &context)
            .unwrap();
        if let Some(condition) = test.compile(&context) {
            assert_eq!(condition.evaluate(&context), Some(1), "{text}");
            compiled += 1;
        }
    }
    assert!(compiled > expressions.len() / 2, "only {compiled} conditions compiled");
}

#[test]
fn any_text_gives_a_value_or_a_message() {
    let tokens = "( ) ( ) [ ] { } < > :: . -> * & && - ++ ! ~ @ ? : , = += / << # ' \" \\ $ $$ $x \
                  $rip $1 local 0 1 -1 1e 0x 1.5 2i 1.2df 99999999999 0xffffffffffffffff 'a' \
                  \"s\" L\"é\" \"%d%s\" é int char void long unsigned const struct enum sizeof \
                  typeof operator static_cast dynamic_cast entry main flags link Flags Base \
                  Colour table p f middle inherited";
    let tokens: Vec<&str> = tokens.split_whitespace().collect();
    let (context, _) = program_printing("soup", &[]);
    for seed in 0..20 * rounds() {
        let mut random = Random(fastrand::Rng::with_seed(seed));
        let text: String = (0..=seed % 9)
            .map(|_| [random.pick(&tokens), random.pick(&["", " "])].concat())
            .collect();
        let shown =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| exercise(&text, &context)));
        assert!(shown.is_ok_and(|shown| !shown.is_empty()), "{text}");
    }
}

#[test]
fn nesting_past_the_limit_is_refused() {
    // As large a stack as the debugger's main thread has.
    let check = || {
        let (context, _) = program_printing("nesting", &[]);
        assert_eq!(
            exercise(
                &format!("{}1{}", "(".repeat(MAX_NESTING / 2), ")".repeat(MAX_NESTING / 2)),
                &context
            ),
            "1"
        );
        for piece in [
            "(", "-", "1+", "{", "(int)", "p[", "i=", "1?1:", "sizeof ", "(int(*", "typeof(",
            "Base<", "Base::",
        ] {
            let message = exercise(&piece.repeat(20_000), &context);
            assert!(
                message.contains("nested")
                    || message.contains("No symbol")
                    || message.contains("syntax"),
                "{piece}: {message:.80}"
            );
        }
        assert!(exercise("table[0]@100000000", &context).contains("Cannot access memory"));
        assert!(exercise("{struct Flags[100000][100000]}0 == flags", &context).len() < 200);
    };
    std::thread::Builder::new().stack_size(8 << 20).spawn(check).unwrap().join().unwrap();
}
