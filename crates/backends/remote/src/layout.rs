//! Where each register lies in a stub's `g` packet, by its description of the target.

use crate::failure;
use quick_xml::events::Event;
use std::collections::HashMap;
use wb_target::TargetResult;

/// Descriptions include one another, but not without end.
const MOST_FILES: usize = 64;

#[derive(Clone, Copy)]
pub struct Slot {
    pub number: u32,
    pub offset: usize,
    pub size: usize,
}

#[derive(Default)]
pub struct Layout(HashMap<String, Slot>);

/// An element's name, and its attributes. Its text counts as the attribute `text`.
pub type Element = (String, HashMap<String, String>);

pub fn elements(document: &[u8]) -> TargetResult<Vec<Element>> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let document = text(document);
    let mut reader = quick_xml::Reader::from_str(&document);
    let mut all: Vec<Element> = Vec::new();
    loop {
        match reader
            .read_event()
            .map_err(|error| failure(format!("The stub sent bad XML: {error}.")))?
        {
            Event::Start(element) | Event::Empty(element) => {
                let attributes = element.attributes().flatten();
                let attributes = attributes
                    .map(|it| (text(it.key.as_ref().as_ref()), text((*it.value).as_ref())));
                all.push((text(element.name().as_ref().as_ref()), attributes.collect()));
            }
            Event::Text(contents) => {
                if let Some((_, attributes)) = all.last_mut() {
                    attributes.entry("text".into()).or_insert(text((*contents).as_ref()));
                }
            }
            Event::Eof => return Ok(all),
            _ => {}
        }
    }
}

/// What a stub means if it describes nothing.
fn usual_registers() -> Vec<(String, usize)> {
    let named =
        |names: &'static str, size| names.split(' ').map(move |name| (name.to_owned(), size));
    let numbered = |prefix: &'static str, range: std::ops::Range<u32>, size| {
        range.map(move |index| (format!("{prefix}{index}"), size))
    };
    named("rax rbx rcx rdx rsi rdi rbp rsp", 8)
        .chain(numbered("r", 8..16, 8))
        .chain(named("rip", 8))
        .chain(named("eflags cs ss ds es fs gs", 4))
        .chain(numbered("st", 0..8, 10))
        .chain(named("fctrl fstat ftag fiseg fioff foseg fooff fop", 4))
        .chain(numbered("xmm", 0..16, 16))
        .chain(named("mxcsr", 4))
        .collect()
}

impl Layout {
    /// `fetch` gives a file of the description, or `None` if the stub has none.
    pub fn read(
        mut fetch: impl FnMut(&str) -> TargetResult<Option<Vec<u8>>>,
    ) -> TargetResult<Self> {
        let mut unread: Vec<Element> =
            vec![("xi:include".to_owned(), HashMap::from([("href".into(), "target.xml".into())]))];
        let mut registers: Vec<(u32, String, usize)> = Vec::new();
        let mut files = 0;
        while let Some((element, attributes)) = unread.pop() {
            let attribute = |name: &str| attributes.get(name).map_or("", |value| value.trim());
            match element.as_str() {
                "xi:include" if files < MOST_FILES => {
                    files += 1;
                    unread.extend(
                        elements(&fetch(attribute("href"))?.unwrap_or_default())?.into_iter().rev(),
                    );
                }
                "architecture" if attribute("text") != "i386:x86-64" => {
                    let other = attribute("text").escape_debug();
                    return Err(failure(format!(
                        "The remote processor is {other}; only x86-64 can be debugged."
                    )));
                }
                "reg" => {
                    let following = registers.last().map_or(0, |last| last.0.saturating_add(1));
                    let number = attribute("regnum").parse().unwrap_or(following);
                    let bits: u16 = attribute("bitsize").parse().unwrap_or(0);
                    registers.push((number, attribute("name").into(), usize::from(bits / 8)));
                }
                _ => {}
            }
        }
        if registers.is_empty() {
            registers.extend(
                (0..).zip(usual_registers()).map(|(number, (name, size))| (number, name, size)),
            );
        }
        registers.sort();
        let mut layout = Self::default();
        let mut offset = 0;
        for (number, name, size) in registers {
            layout.0.insert(name, Slot { number, offset, size });
            offset += size;
        }
        if layout.slot("rip").is_none() {
            return Err(failure("The remote processor is not x86-64."));
        }
        Ok(layout)
    }

    pub fn slot(&self, name: &str) -> Option<Slot> {
        self.0.get(name).copied()
    }

    /// A `ymm` register is sent as two halves.
    pub fn parts(&self, name: &str) -> Option<Vec<Slot>> {
        match name.strip_prefix("ymm") {
            Some(index) => {
                Some(vec![self.slot(&format!("xmm{index}"))?, self.slot(&format!("{name}h"))?])
            }
            None => Some(vec![self.slot(name)?]),
        }
    }
}
