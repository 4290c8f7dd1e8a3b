//! A stack as it was noted.

use crate::format::item;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NotedFrame {
    Native { return_address: u64 },
    Python { function: Vec<u8>, file: Vec<u8>, line: Option<u32> },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NotedStack {
    /// Innermost first. A Python frame follows the native one that runs it.
    pub frames: Vec<NotedFrame>,
    pub is_cut: bool,
}

fn text(words: &mut impl Iterator<Item = u64>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.last() != Some(&0) {
        bytes.extend(words.next()?.to_le_bytes());
    }
    bytes.retain(|&byte| byte != 0);
    Some(bytes)
}

impl NotedStack {
    pub(crate) fn decode(mut words: impl Iterator<Item = u64>) -> Option<Self> {
        let mut by_address = Vec::new();
        let mut calls = Vec::new();
        let mut is_cut = false;
        while let Some(item) = words.next() {
            match item {
                item::NATIVE => {
                    let slot = words.next()?;
                    by_address.push((slot, NotedFrame::Native { return_address: words.next()? }));
                }
                item::PYTHON => {
                    let line = u32::try_from(words.next()?).ok().filter(|&line| line > 0);
                    let function = text(&mut words)?;
                    calls.push(NotedFrame::Python { function, file: text(&mut words)?, line });
                }
                item::ACTIVATION => {
                    let address = words.next()?;
                    by_address.extend(calls.drain(..).map(|call| (address, call)));
                }
                item::CUT => is_cut = true,
                _ => return None,
            }
        }
        by_address.sort_by_key(|(address, _)| *address);
        let frames = by_address.into_iter().map(|(_, frame)| frame).chain(calls).collect();
        Some(Self { frames, is_cut })
    }

    /// Whether this is a stack from within the call that `outer` is of. Being deeper, it may have
    /// been cut sooner.
    pub(crate) fn is_within(&self, outer: &Self) -> bool {
        let start = self.frames.iter().position(|frame| Some(frame) == outer.frames.first());
        let natives = |frames: &[NotedFrame]| -> Vec<NotedFrame> {
            frames.iter().filter(|it| matches!(it, NotedFrame::Native { .. })).cloned().collect()
        };
        start.is_some_and(|start| {
            natives(&outer.frames).starts_with(&natives(&self.frames[start..]))
        })
    }
}
