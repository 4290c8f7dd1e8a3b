//! Parsing, evaluating and printing expressions and `printf` formats, in C and in C++.
#![no_main]

#[path = "../../crates/program/expr/tests/support/mod.rs"]
mod support;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for language in [wb_symbols::Language::C, wb_symbols::Language::Cpp] {
        let mut context = support::AtRest::default();
        context.options.language = Some(language);
        support::exercise(text, &context);
    }
});
