//! How a terminal shows each [`Style`], and the settings that change that.

use crate::settings::{Field, parse_choice};
use crate::style::Style;
use crate::table::{Class, Table};
use crate::{Debugger, Result};
use std::fmt;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

pub const COLOURS: &[&str] =
    &["none", "black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];
pub const INTENSITIES: &[&str] = &["normal", "bold", "dim"];

/// Each style that can be changed, its name, what it is for, and its first colour and intensity.
const NAMED: [(Style, &str, &str, Colour, usize); 6] = [
    (Style::Address, "address", "addresses", Colour::Basic(4), 0),
    (Style::File, "filename", "files' names", Colour::Basic(2), 0),
    (Style::Function, "function", "functions' names", Colour::Basic(3), 0),
    (Style::Variable, "variable", "variables' names", Colour::Basic(6), 0),
    (Style::Metadata, "metadata", "remarks such as <optimized out>", Colour::None, 2),
    (Style::Title, "title", "titles", Colour::None, 1),
];

/// In the order of [`NAMED`]. Consoles draw with no debugger at hand.
static LOOKS: LazyLock<Mutex<[Look; 6]>> = LazyLock::new(|| {
    Mutex::new(
        NAMED.map(|(.., foreground, intensity)| Look::new(foreground, Colour::None, intensity)),
    )
});

#[derive(Clone, Copy)]
enum Colour {
    None,
    Basic(u8),
    Indexed(u8),
    Direct([u8; 3]),
}

impl Colour {
    fn parse(text: &str) -> Result<Self> {
        if let Some(digits) = text.strip_prefix('#') {
            let is_hex = digits.len() == 6 && digits.bytes().all(|it| it.is_ascii_hexdigit());
            let Some(number) = u32::from_str_radix(digits, 16).ok().filter(|_| is_hex) else {
                bail!("invalid RGB hex triplet format")
            };
            let [_, components @ ..] = number.to_be_bytes();
            return Ok(Self::Direct(components));
        }
        Ok(match text.parse::<i64>() {
            Ok(index @ 0..8) => Self::Basic(index as u8),
            Ok(index @ 8..256) => Self::Indexed(index as u8),
            Ok(index) => bail!("integer {index} out of range"),
            Err(_) => match parse_choice(COLOURS, text)? {
                0 => Self::None,
                index => Self::Basic(index as u8 - 1),
            },
        })
    }

    /// `base` is 30 for a foreground, and 40 for a background.
    fn code(self, base: u8) -> Option<String> {
        Some(match self {
            Self::None => return None,
            Self::Basic(index) => (base + index).to_string(),
            Self::Indexed(index) => format!("{};5;{index}", base + 8),
            Self::Direct([red, green, blue]) => format!("{};2;{red};{green};{blue}", base + 8),
        })
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::None => f.write_str(COLOURS[0]),
            Self::Basic(index) => f.write_str(COLOURS[usize::from(index) + 1]),
            Self::Indexed(index) => index.fmt(f),
            Self::Direct([red, green, blue]) => write!(f, "#{red:02X}{green:02X}{blue:02X}"),
        }
    }
}

#[derive(Clone, Copy)]
struct Look {
    foreground: Colour,
    background: Colour,
    /// Its index in [`INTENSITIES`] is also its code.
    intensity: usize,
    /// Never freed, since each cell of the full screen may hold it.
    rendition: &'static str,
}

impl Look {
    fn new(foreground: Colour, background: Colour, intensity: usize) -> Self {
        let weight = (intensity > 0).then(|| intensity.to_string());
        let codes: Vec<String> =
            [foreground.code(30), background.code(40), weight].into_iter().flatten().collect();
        Self { foreground, background, intensity, rendition: codes.join(";").leak() }
    }
}

fn looks() -> MutexGuard<'static, [Look; 6]> {
    LOOKS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn rendition(style: Style) -> &'static str {
    NAMED.iter().position(|named| named.0 == style).map_or("", |index| looks()[index].rendition)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aspect {
    Foreground,
    Background,
    Intensity,
}

/// One aspect of one style.
#[derive(Clone, Copy)]
pub struct LookSetting {
    index: usize,
    pub aspect: Aspect,
}

impl LookSetting {
    pub(crate) fn value(self) -> String {
        let look = looks()[self.index];
        match self.aspect {
            Aspect::Foreground => look.foreground.to_string(),
            Aspect::Background => look.background.to_string(),
            Aspect::Intensity => INTENSITIES[look.intensity].into(),
        }
    }

    pub(crate) fn set(self, text: &str) -> Result {
        let mut look = looks()[self.index];
        match self.aspect {
            Aspect::Foreground => look.foreground = Colour::parse(text)?,
            Aspect::Background => look.background = Colour::parse(text)?,
            Aspect::Intensity => look.intensity = parse_choice(INTENSITIES, text)?,
        }
        looks()[self.index] = Look::new(look.foreground, look.background, look.intensity);
        Ok(())
    }
}

pub fn register(table: &mut Table) {
    table.class = Class::Support;
    table.add(
        "set style",
        set_other_style,
        "Change the colours of the output.\nA colour is none, a basic one's name, a number up to \
         255, or #RRGGBB.\nGDB's other styles are accepted, and have no effect.",
    );
    for (index, (_, name, things, ..)) in NAMED.into_iter().enumerate() {
        for (aspect, word, noun) in [
            (Aspect::Foreground, "foreground", "foreground color"),
            (Aspect::Background, "background", "background color"),
            (Aspect::Intensity, "intensity", "display intensity"),
        ] {
            table.setting(
                &format!("style {name} {word}"),
                Field::Look(LookSetting { index, aspect }),
                format!("The \"{name}\" style {noun} is: {{}}").leak(),
                &format!("the {word} of {things}."),
            );
        }
    }
}

fn set_other_style(debugger: &mut Debugger, arguments: &str) -> Result {
    let Some((name, value)) = arguments.rsplit_once(' ') else {
        bail!("Usage: set style NAME foreground | background | intensity VALUE")
    };
    if !matches!(value, "off" | "none" | "normal") {
        warning!(debugger, "Setting style {name} has no effect: there is no such style here.");
    }
    Ok(())
}
