//! The settings of expressions and of how values are shown.

use crate::settings::Field;
use crate::table::{Class, Table};
use crate::{Debugger, Result};
use wb_expr::{EntryValues, FrameArguments, PrintOptions};
use wb_symbols::{Debuginfod, Language};

/// Expressions in the languages after `hip` are read as C.
const LANGUAGES: &[&str] = &[
    "auto",
    "local",
    "c",
    "c++",
    "hip",
    "asm",
    "minimal",
    "opencl",
    "objective-c",
    "rust",
    "fortran",
    "ada",
    "d",
    "go",
    "pascal",
    "modula-2",
    "unknown",
];
const FRAME_ARGUMENTS: [FrameArguments; 4] =
    [FrameArguments::All, FrameArguments::Scalars, FrameArguments::None, FrameArguments::Presence];
const ENTRY_VALUES: [EntryValues; 7] = {
    use EntryValues::*;
    [No, Only, Preferred, IfNeeded, Both, Compact, Default]
};

fn options(debugger: &mut Debugger) -> &mut PrintOptions {
    debugger.session.print_options_mut()
}

macro_rules! flag {
    ($field:ident) => {
        Field::Flag(|it| &mut options(it).$field)
    };
}

/// A limit for which 0 means none at all, and -1 or `unlimited` no limit.
macro_rules! count {
    ($field:ident) => {
        Field::Custom {
            get: |it| limit_text(options(it).$field),
            set: |it, text| parse_count(it, text).map(|count| options(it).$field = count),
        }
    };
}

pub fn register(table: &mut Table) {
    table.class = Class::Data;
    table.group("set print", "Change how values and events are shown.").alias(&["set p", "set pr"]);
    table
        .group("show print", "Show how values and events are shown.")
        .alias(&["show p", "show pr"]);
    register_layout(table);
    register_limits(table);
    register_language(table);
}

fn register_layout(table: &mut Table) {
    let flags = [
        (
            "address",
            flag!(address),
            "Printing of addresses is {}.",
            "whether pointers and frames are shown with their addresses.",
        ),
        (
            "array",
            flag!(array),
            "Pretty formatting of arrays is {}.",
            "whether each element of an array has a line of its own.",
        ),
        (
            "array-indexes",
            flag!(array_indexes),
            "Printing of array indexes is {}.",
            "whether elements are labelled with their indices.",
        ),
        (
            "nibbles",
            flag!(nibbles),
            "Printing binary values in groups is {}.",
            "whether binary digits are grouped in fours.",
        ),
        (
            "null-stop",
            flag!(null_stop),
            "Printing of char arrays to stop at first null char is {}.",
            "whether a character array ends at its first NUL.",
        ),
        (
            "object",
            flag!(object),
            "Printing of object's derived type based on vtable info is {}.",
            "whether an object is shown as the class that it really is.",
        ),
        (
            "pretty",
            flag!(pretty),
            "Pretty formatting of structures is {}.",
            "whether each member of a struct has a line of its own.",
        ),
        (
            "raw-values",
            flag!(raw_values),
            "Printing of values in raw form is {}.",
            "whether standard containers show their own fields, not their contents.",
        ),
        (
            "raw-frame-arguments",
            flag!(raw_frame_arguments),
            "Printing of frame arguments in raw form is {}.",
            "the same as raw-values, for the arguments of frames.",
        ),
        (
            "sevenbit-strings",
            flag!(seven_bit_strings),
            "Printing of 8-bit characters in strings as \\nnn is {}.",
            "whether characters outside ASCII are escaped.",
        ),
        (
            "static-members",
            flag!(static_members),
            "Printing of C++ static members is {}.",
            "whether an object is shown with its class's static members.",
        ),
        (
            "symbol",
            flag!(symbol),
            "Printing of symbols when printing pointers is {}.",
            "whether a pointer is shown with the name of what it points to.",
        ),
        (
            "symbol-filename",
            flag!(symbol_filename),
            "Printing of source filename and line number with <SYMBOL> is {}.",
            "whether a code address is shown with its source line.",
        ),
        (
            "union",
            flag!(unions),
            "Printing of unions interior to structures is {}.",
            "whether unions inside other values are spelled out.",
        ),
        (
            "vtbl",
            flag!(virtual_tables),
            "Printing of C++ virtual function tables is {}.",
            "whether an object's pointer to its virtual table is shown with the table's entries.",
        ),
        (
            "demangle",
            flag!(demangle),
            "Demangling of encoded C++/ObjC names when displaying symbols is {}.",
            "whether the symbols in values are demangled.",
        ),
        (
            "asm-demangle",
            flag!(demangle_code),
            "Demangling of C++/ObjC names in disassembly listings is {}.",
            "whether the names among instructions are demangled.",
        ),
        (
            "type methods",
            flag!(type_methods),
            "Printing of methods defined in a class in C++ is {}",
            "whether ptype lists methods.",
        ),
        (
            "type typedefs",
            flag!(type_typedefs),
            "Printing of typedefs defined in a class in C++ is {}",
            "whether ptype lists a class's typedefs.",
        ),
        (
            "type hex",
            flag!(type_hex),
            "Display of struct members offsets and sizes in hexadecimal is {}",
            "whether ptype/o counts in hexadecimal.",
        ),
    ];
    for (name, field, shown, help) in flags {
        table.setting(&format!("print {name}"), field, shown, help);
    }
    table.setting(
        "print frame-arguments",
        Field::Choice {
            words: &["all", "scalars", "none", "presence"],
            get: |it| options(it).frame_arguments as usize,
            set: |it, index| {
                options(it).frame_arguments = FRAME_ARGUMENTS[index];
                Ok(())
            },
        },
        "Printing of non-scalar frame arguments is \"{}\".",
        "which of a frame's arguments are shown with their values: all, scalars, none or presence.",
    );
    table.setting(
        "print entry-values",
        Field::Choice {
            words: &["no", "only", "preferred", "if-needed", "both", "compact", "default"],
            get: |it| options(it).entry_values as usize,
            set: |it, index| {
                options(it).entry_values = ENTRY_VALUES[index];
                Ok(())
            },
        },
        "Printing of function arguments at function entry is \"{}\".",
        "when arguments are shown with the values that they had on entry.",
    );
}

pub fn limit_text(limit: Option<usize>) -> String {
    limit.map_or("unlimited".into(), |limit| limit.to_string())
}

pub fn parse_count(debugger: &mut Debugger, text: &str) -> Result<Option<usize>> {
    if text.is_empty() {
        bail!("Argument required (integer to set it to, or \"unlimited\").");
    }
    match if "unlimited".starts_with(text) {
        -1
    } else {
        debugger.session.evaluate_integer(text)?
    } {
        -1 => Ok(None),
        count @ 0..=0x7fff_ffff => Ok(Some(count as usize)),
        count => bail!("integer {count} out of range"),
    }
}

fn register_limits(table: &mut Table) {
    table.setting(
        "print elements",
        Field::Limit(|it| &mut options(it).elements),
        "Limit on string chars or array elements to print is {}.",
        "how many elements of an array are shown.",
    );
    table.setting(
        "print characters",
        Field::Custom {
            get: |it| options(it).characters.map_or("elements".into(), limit_text),
            set: |it, text| {
                let follows = !text.is_empty() && "elements".starts_with(text);
                options(it).characters = if follows {
                    None
                } else {
                    Some(parse_count(it, text)?.filter(|&count| count > 0))
                };
                Ok(())
            },
        },
        "Limit on string characters to print is {}.",
        "how many characters of a string are shown; `elements` follows that setting.",
    );
    table.setting(
        "print repeats",
        Field::Limit(|it| &mut options(it).repeats),
        "Threshold for repeated print elements is {}.",
        "how many equal elements in a row are shown before they are counted instead.",
    );
    table.setting(
        "print max-depth",
        count!(max_depth),
        "Maximum recursion depth is {}.",
        "how deep values inside values are shown.",
    );
    table.setting(
        "print max-symbolic-offset",
        Field::Limit(|it| &mut options(it).max_symbolic_offset),
        "The largest offset that will be printed in <SYMBOL+1234> form is {}.",
        "how far into a symbol an address is still shown by its name.",
    );
    table.setting(
        "print type nested-type-limit",
        count!(nested_type_limit),
        "Will print {} levels of nested types defined in a class",
        "how many levels of nested types ptype defines in place.",
    );
    table.setting(
        "max-value-size",
        Field::Custom { get: |it| limit_text(options(it).max_value_size), set: set_max_value_size },
        "Maximum value size is {} bytes.",
        "the size of the largest value that is read from the program.",
    );
}

fn set_max_value_size(debugger: &mut Debugger, text: &str) -> Result {
    const SMALLEST: usize = 16;
    let size = parse_count(debugger, text)?;
    options(debugger).max_value_size = size.map(|size| size.max(SMALLEST));
    if size.is_some_and(|size| size < SMALLEST) {
        bail!("max-value-size set too low, increasing to {SMALLEST} bytes");
    }
    Ok(())
}

fn show_max_value_size(debugger: &mut Debugger, _: &str) -> Result {
    let size =
        options(debugger).max_value_size.map_or("unlimited".into(), |size| format!("{size} bytes"));
    say!(debugger, "Maximum value size is {size}.");
    Ok(())
}

fn show_nested_limit(debugger: &mut Debugger, _: &str) -> Result {
    match options(debugger).nested_type_limit {
        Some(0) => say!(debugger, "Will not print nested types defined in a class"),
        limit => say!(debugger, "Will print {} nested types defined in a class", limit_text(limit)),
    }
    Ok(())
}

fn radix_text(radix: u32) -> String {
    format!("decimal {radix}, hex {radix:x}, octal {radix:o}")
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Radices {
    Input,
    Output,
    Both,
}

fn set_radix(debugger: &mut Debugger, text: &str, which: Radices) -> Result {
    let input = which != Radices::Output;
    let output = which != Radices::Input;
    let radix = if text.is_empty() {
        10
    } else {
        debugger.evaluating(|context| wb_expr::evaluate(text, context)?.to_integer(context))?
    };
    if output && !matches!(radix, 8 | 10 | 16) {
        bail!("Unsupported output radix \"decimal {radix}\"; output radix unchanged.");
    }
    if !(2..=36).contains(&radix) {
        bail!("Nonsense input radix \"decimal {radix}\"; input radix unchanged.");
    }
    let radix = radix as u32;
    let options = options(debugger);
    if input {
        options.input_radix = radix;
    }
    if output {
        options.output_radix = radix;
    }
    if debugger.is_typed() {
        let which = match which {
            Radices::Input => "Input radix",
            Radices::Output => "Output radix",
            Radices::Both => "Input and output radices",
        };
        say!(debugger, "{which} now set to {}.", radix_text(radix));
    }
    Ok(())
}

fn show_radix(debugger: &mut Debugger, _: &str) -> Result {
    let input = options(debugger).input_radix;
    let output = options(debugger).output_radix;
    match input == output {
        true => say!(debugger, "Input and output radices set to {}.", radix_text(input)),
        false => {
            say!(
                debugger,
                "Input radix set to {}.\nOutput radix set to {}.",
                radix_text(input),
                radix_text(output)
            )
        }
    }
    Ok(())
}

fn set_language(debugger: &mut Debugger, index: usize) -> Result {
    debugger.data.language = LANGUAGES[index];
    options(debugger).language = match LANGUAGES[index] {
        "auto" | "local" | "unknown" => None,
        "c++" => Some(Language::Cpp),
        "hip" => Some(Language::Hip),
        "rust" => Some(Language::Rust),
        "fortran" => Some(Language::Fortran),
        "opencl" => Some(Language::OpenCl),
        _ => Some(Language::C),
    };
    match LANGUAGES[index] {
        "ada" | "d" | "go" | "pascal" | "modula-2" => {
            warning!(debugger, "Expressions are still read and shown as in C.")
        }
        "rust" => warning!(debugger, "Expressions are still read as in C++."),
        _ => {}
    }
    Ok(())
}

fn show_language(debugger: &mut Debugger, _: &str) -> Result {
    let current = debugger.evaluating(|context| Ok(wb_expr::Context::language(context)))?;
    match options(debugger).language {
        None => {
            say!(debugger, "The current source language is \"auto; currently {}\".", current.name())
        }
        Some(_) => say!(debugger, "The current source language is \"{}\".", debugger.data.language),
    }
    Ok(())
}

fn register_language(table: &mut Table) {
    table.add(
        "set radix",
        |it, text| set_radix(it, text, Radices::Both),
        "Set the base in which numbers are read and shown.\nUsage: set radix [BASE]",
    );
    table.add("show radix", show_radix, "Show the bases in which numbers are read and shown.");
    table.setting(
        "input-radix",
        Field::Custom {
            get: |it| options(it).input_radix.to_string(),
            set: |it, text| set_radix(it, text, Radices::Input),
        },
        "Default input radix for entering numbers is {}.",
        "the base in which numbers are read.",
    );
    table.setting(
        "output-radix",
        Field::Custom {
            get: |it| options(it).output_radix.to_string(),
            set: |it, text| set_radix(it, text, Radices::Output),
        },
        "Default output radix for printing of values is {}.",
        "the base in which numbers are shown: 8, 10 or 16.",
    );
    table.setting(
        "language",
        Field::Choice {
            words: LANGUAGES,
            get: |it| LANGUAGES.iter().position(|name| *name == it.data.language).unwrap_or(0),
            set: set_language,
        },
        "",
        "the language of expressions: auto, c, c++ or hip. Other names are accepted, and read as \
         C.",
    );
    table.add("show language", show_language, "Show the language of expressions.");
    table.setting(
        "overload-resolution",
        flag!(overload_resolution),
        "Overload resolution in evaluating C++ functions is {}.",
        "whether a call picks among overloads by its arguments.",
    );
    table.setting(
        "check type",
        flag!(strict_types),
        "Strict type checking is {}.",
        "whether a C++ call refuses an integer where a pointer is due.",
    );
    table.add(
        "show print type nested-type-limit",
        show_nested_limit,
        "Show how many levels of nested types ptype defines in place.",
    );
    table.add(
        "show max-value-size",
        show_max_value_size,
        "Show the size of the largest value that is read from the program.",
    );
    let charset = Field::Choice {
        words: &["ASCII", "UTF-8", "auto"],
        get: |it| options(it).utf8.into(),
        set: |it, index| {
            options(it).utf8 = index > 0;
            Ok(())
        },
    };
    table.setting(
        "target-charset",
        charset,
        "The target character set is \"{}\".",
        "the encoding of the program's strings: UTF-8 or ASCII.",
    );
    table.add_alias(
        "set charset",
        table.exactly("set target-charset").unwrap_or(crate::table::ROOT),
        "",
    );
    table.class = Class::Files;
    table.setting(
        "debuginfod enabled",
        Field::Choice {
            words: &["off", "on", "ask"],
            get: |_| Debuginfod::current().enabled.into(),
            set: |it, index| {
                let settings = Debuginfod::current();
                let question = format!("Download debug information from {}? ", settings.urls);
                Debuginfod {
                    enabled: index == 1 || index == 2 && it.ask(&question, Some(false))?,
                    ..settings
                }
                .install();
                Ok(())
            },
        },
        "Debuginfod functionality is currently set to \"{}\".",
        "whether missing debug information and sources are downloaded. Set it before the program \
         is loaded.",
    );
    table.setting(
        "debuginfod urls",
        Field::Custom {
            get: |_| Debuginfod::current().urls,
            set: |_, urls| {
                Debuginfod { urls: urls.to_owned(), ..Debuginfod::current() }.install();
                Ok(())
            },
        },
        "Debuginfod URLs are currently set to:\n{}",
        "the servers to download from. They start as those in DEBUGINFOD_URLS.",
    );
    table.setting(
        "debug-file-directory",
        Field::Custom {
            get: |_| {
                std::env::join_paths(wb_symbols::debug_file_directories())
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned()
            },
            set: |_, text| {
                wb_symbols::set_debug_file_directories(std::env::split_paths(text).collect());
                Ok(())
            },
        },
        "The directory where separate debug symbols are searched for is \"{}\".",
        "where separate debug files are looked for: directories, with colons between them.",
    );
}

impl Debugger {
    /// Hands the settings to the evaluator, if `text` is going to ask for one.
    pub fn publish_settings(&mut self, text: &str) {
        if !text.contains("$_gdb_setting") {
            return;
        }
        let mut values = std::collections::HashMap::new();
        for id in self.table.descendants(crate::table::ROOT) {
            if let crate::table::Action::Set(setting) = self.table[id].action.clone() {
                let name = self.table[id].name.trim_start_matches("set ").to_owned();
                let value = setting.value(self);
                values.insert(name, value);
            }
        }
        self.session.publish_settings(values);
    }
}
