//! One instruction as `nvdisasm` writes it, such as `@!P0 LDG.E.64 R2, desc[UR4][R6.64+0x8]`.

use wb_target::RegisterId;
use wb_target::nvidia::{general, predicate, uniform, uniform_predicate};

#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// `None` reads as zero, and drops what is written.
    Register(Option<RegisterId>),
    /// `None` reads as true.
    Predicate(Option<RegisterId>),
    Number(u64),
    Float(f32),
    Negated(Box<Operand>),
    Inverted(Box<Operand>),
    /// The bank, and the terms of the offset.
    Constant(u32, Vec<Term>),
    Memory(Vec<Term>),
    /// A special register, or anything else.
    Name(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub operand: Operand,
    /// What follows a dot: `64`, `U32`, or a scale such as `X4`.
    pub suffix: String,
}

#[derive(Debug)]
pub struct Statement {
    pub guard: Operand,
    pub name: String,
    modifiers: Vec<String>,
    pub operands: Vec<Operand>,
}

fn terms(text: &str) -> Vec<Term> {
    let term = |text: &str| {
        let (operand, suffix) = text.split_once('.').unwrap_or((text, ""));
        Term { operand: Operand::parse(operand), suffix: suffix.into() }
    };
    text.trim_end_matches(']').split('+').map(term).collect()
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

impl Operand {
    fn parse(text: &str) -> Self {
        let text = text.trim_end_matches(".reuse");
        let numbered = |prefix: &str| text.strip_prefix(prefix)?.parse::<u32>().ok();
        match text {
            "RZ" | "URZ" | "SRZ" => Self::Register(None),
            "PT" | "UPT" => Self::Predicate(None),
            _ if let Some(number) = numbered("R") => Self::Register(Some(general(number))),
            _ if let Some(number) = numbered("UR") => Self::Register(Some(uniform(number))),
            _ if let Some(number) = numbered("P") => Self::Predicate(Some(predicate(number))),
            _ if let Some(number) = numbered("UP") => {
                Self::Predicate(Some(uniform_predicate(number)))
            }
            _ if let Some(number) = hexadecimal(text) => Self::Number(number),
            _ if let Some(number) = text.strip_prefix('-').and_then(hexadecimal) => {
                Self::Number(number.wrapping_neg())
            }
            _ if let Ok(number) = text.parse() => Self::Float(number),
            _ if let Some(rest) = text.strip_prefix('-') => Self::Negated(Self::parse(rest).into()),
            _ if let Some(rest) = text.strip_prefix(['!', '~']) => {
                Self::Inverted(Self::parse(rest).into())
            }
            _ if let Some((bank, offset)) =
                text.strip_prefix("c[").and_then(|rest| rest.split_once("]["))
                && let Some(bank) = hexadecimal(bank) =>
            {
                Self::Constant(bank as u32, terms(offset))
            }
            // A descriptor only says how to cache.
            _ if text.starts_with("desc[") || text.starts_with('[') => {
                Self::Memory(terms(text.rsplit('[').next().unwrap_or_default()))
            }
            _ => Self::Name(text.into()),
        }
    }
}

impl Statement {
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.split([' ', ',']).filter(|word| !word.is_empty()).peekable();
        let guard = words.next_if(|word| word.starts_with('@')).map_or("PT", |word| &word[1..]);
        let mut parts = words.next()?.split('.').map(String::from);
        Some(Self {
            guard: Operand::parse(guard),
            name: parts.next()?,
            modifiers: parts.collect(),
            operands: words.map(Operand::parse).collect(),
        })
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.iter().any(|it| it == modifier)
    }

    pub fn first_modifier(&self) -> &str {
        self.modifiers.first().map_or("", String::as_str)
    }

    /// A modifier that is not known could change the meaning in any way.
    pub fn has_only(&self, known: &[&str]) -> bool {
        self.modifiers.iter().all(|it| known.contains(&it.as_str()))
    }
}
