//! The settings that govern how expressions are read and values are shown.

use wb_symbols::Language;

use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameArguments {
    All,
    /// Structs and arrays are shown as `...`.
    Scalars,
    None,
    /// Only whether there are any.
    Presence,
}

/// Whether an argument is shown with the value that it had when its function was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryValues {
    No,
    Only,
    Preferred,
    IfNeeded,
    Both,
    Compact,
    Default,
}

/// A limit of `None` is unlimited.
#[derive(Clone, Debug)]
pub struct PrintOptions {
    /// The letter after the slash in `print/x`.
    pub format: Option<char>,
    pub address: bool,
    pub array: bool,
    pub array_indexes: bool,
    /// `None` follows `elements`.
    pub characters: Option<Option<usize>>,
    pub elements: Option<usize>,
    pub max_depth: Option<usize>,
    pub nibbles: bool,
    pub null_stop: bool,
    pub object: bool,
    pub pretty: bool,
    /// Shows standard containers as the structs that they are.
    pub raw_values: bool,
    /// Tells scripts that structs and arrays are being shown as `...`.
    pub is_summary: bool,
    pub repeats: Option<usize>,
    pub static_members: bool,
    pub symbol: bool,
    pub symbol_filename: bool,
    pub max_symbolic_offset: Option<usize>,
    pub unions: bool,
    pub virtual_tables: bool,
    pub demangle: bool,
    pub demangle_code: bool,
    pub seven_bit_strings: bool,
    /// Whether the program's text is UTF-8, rather than ASCII.
    pub utf8: bool,
    pub frame_arguments: FrameArguments,
    pub raw_frame_arguments: bool,
    pub entry_values: EntryValues,
    pub type_methods: bool,
    pub type_typedefs: bool,
    pub type_hex: bool,
    pub nested_type_limit: Option<usize>,
    pub input_radix: u32,
    pub output_radix: u32,
    pub max_value_size: Option<usize>,
    pub overload_resolution: bool,
    /// Whether a C++ call refuses an integer for a pointer.
    pub strict_types: bool,
    /// `None` follows the code.
    pub language: Option<Language>,
}

impl Default for PrintOptions {
    fn default() -> Self {
        Self {
            format: None,
            address: true,
            array: false,
            array_indexes: false,
            characters: None,
            elements: Some(200),
            max_depth: Some(20),
            nibbles: false,
            null_stop: false,
            object: false,
            pretty: false,
            raw_values: false,
            is_summary: false,
            repeats: Some(10),
            static_members: true,
            symbol: true,
            symbol_filename: false,
            max_symbolic_offset: None,
            unions: true,
            virtual_tables: false,
            demangle: true,
            demangle_code: false,
            seven_bit_strings: false,
            utf8: !std::env::var("LC_ALL").is_ok_and(|locale| locale == "C" || locale == "POSIX"),
            frame_arguments: FrameArguments::Scalars,
            raw_frame_arguments: false,
            entry_values: EntryValues::Default,
            type_methods: true,
            type_typedefs: true,
            type_hex: false,
            nested_type_limit: Some(0),
            input_radix: 10,
            output_radix: 10,
            max_value_size: Some(65536),
            overload_resolution: true,
            strict_types: true,
            language: None,
        }
    }
}

fn split_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

impl PrintOptions {
    /// The options that `print` takes before `--`.
    pub const FLAGS: [&str; 16] = [
        "-address",
        "-array",
        "-array-indexes",
        "-characters",
        "-elements",
        "-max-depth",
        "-memory-tag-violations",
        "-nibbles",
        "-null-stop",
        "-object",
        "-pretty",
        "-raw-values",
        "-repeats",
        "-static-members",
        "-symbol",
        "-union",
    ];

    pub(crate) fn character_limit(&self) -> usize {
        self.characters.unwrap_or(self.elements).unwrap_or(usize::MAX)
    }

    /// Applies options such as `-pretty -elements 4 --`, and returns what follows. Without the
    /// `--`, it is all an expression.
    pub fn apply_flags<'t>(&mut self, text: &'t str) -> Result<&'t str> {
        let mut rest = text.trim_start();
        if !rest.starts_with('-') || !rest.split_whitespace().any(|word| word == "--") {
            return Ok(rest);
        }
        loop {
            let (word, after) = split_word(rest);
            if word == "--" {
                return Ok(after);
            }
            let known = Self::FLAGS.iter().chain(&["-vtbl"]);
            let mut matches = known.clone().filter(|flag| flag.starts_with(word));
            let flag = match (
                known.clone().find(|flag| **flag == word).or(matches.next()),
                matches.next(),
            ) {
                (Some(flag), other) if other.is_none() || *flag == word => flag,
                (Some(_), _) => bail!("Ambiguous option at: {rest}"),
                (None, _) => bail!("Unrecognized option at: {rest}"),
            };
            let (argument, after_argument) = split_word(after);
            rest = if self.apply_flag(flag, argument)? { after_argument } else { after };
        }
    }

    /// Returns whether `argument` belonged to the flag.
    fn apply_flag(&mut self, flag: &str, argument: &str) -> Result<bool> {
        let limit = |zero_is_unlimited: bool| match argument.parse::<i64>() {
            _ if argument == "--" => bail!("{flag} requires an argument"),
            _ if "unlimited".starts_with(argument) => Ok(None),
            Ok(-1) if !zero_is_unlimited => Ok(None),
            Ok(count) if u32::try_from(count).is_ok() => {
                Ok(Some(count as usize).filter(|&count| count > 0 || !zero_is_unlimited))
            }
            Ok(count) => bail!("integer {count} out of range"),
            Err(_) => bail!("Expected integer value: {argument}"),
        };
        let mut ignored = false;
        let switch = match flag {
            "-characters" if "elements".starts_with(argument) => {
                self.characters = None;
                return Ok(true);
            }
            "-characters" | "-elements" | "-repeats" | "-max-depth" => {
                let slot = match flag {
                    "-characters" => self.characters.insert(None),
                    "-elements" => &mut self.elements,
                    "-repeats" => &mut self.repeats,
                    _ => &mut self.max_depth,
                };
                *slot = limit(flag != "-max-depth")?;
                return Ok(true);
            }
            "-address" => &mut self.address,
            "-array" => &mut self.array,
            "-array-indexes" => &mut self.array_indexes,
            "-nibbles" => &mut self.nibbles,
            "-null-stop" => &mut self.null_stop,
            "-object" => &mut self.object,
            "-pretty" => &mut self.pretty,
            "-raw-values" => &mut self.raw_values,
            "-static-members" => &mut self.static_members,
            "-symbol" => &mut self.symbol,
            "-union" => &mut self.unions,
            "-vtbl" => &mut self.virtual_tables,
            _ => &mut ignored,
        };
        let is_one_of = |words: [&str; 4]| {
            argument != "o" && words.iter().any(|word| word.starts_with(argument))
        };
        *switch = match argument {
            _ if argument.starts_with('-') || is_one_of(["on", "yes", "enable", "1"]) => true,
            _ if is_one_of(["off", "no", "disable", "0"]) => false,
            _ => bail!("Value given for `{flag}' is not a boolean"),
        };
        Ok(!argument.starts_with('-'))
    }
}
