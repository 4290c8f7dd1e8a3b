//! The shape of a unit's tree of entries, found by one pass when the unit is first looked into.

use std::ops::Range;

use gimli::constants::*;

use super::unit::Unit;
use crate::Result;
use crate::bytes::Cursor;

/// Entries nested deeper than this end the unit, so that walks of the tree may recurse.
pub const MAX_ENTRY_DEPTH: usize = 1000;

#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub offset: u32,
    parent: u32,
    /// The index after the last descendant.
    end: u32,
    pub tag: DwTag,
}

#[derive(Default)]
pub(crate) struct Tree {
    pub nodes: Vec<Node>,
    /// The code of each function and its entry's offset, sorted by address.
    pub functions: Vec<(Range<u64>, u32)>,
}

impl Tree {
    /// Keeps what was read before an error.
    pub fn build(unit: &Unit) -> (Self, Result<()>) {
        let mut tree = Self::default();
        let mut open = Vec::new();
        let result = tree.scan(unit, &mut open);
        for index in open {
            tree.nodes[index as usize].end = tree.nodes.len() as u32;
        }
        for node in tree.nodes.iter().filter(|node| node.tag == DW_TAG_subprogram) {
            tree.functions
                .extend(unit.ranges_of(node.offset).into_iter().map(|range| (range, node.offset)));
        }
        tree.functions.sort_by_key(|(range, _)| range.start);
        (tree, result)
    }

    fn scan(&mut self, unit: &Unit, open: &mut Vec<u32>) -> Result<()> {
        let mut input = Cursor::at(&unit.header.data, unit.header.root as usize);
        while !input.at_end() {
            let offset = input.position as u32;
            let index = self.nodes.len() as u32;
            let Some(abbreviation) = unit.abbreviations.read(&mut input)? else {
                let Some(closed) = open.pop() else { break };
                self.nodes[closed as usize].end = index;
                continue;
            };
            unit.abbreviations.skip_all(abbreviation, &mut input)?;
            let parent = open.last().copied().unwrap_or(u32::MAX);
            self.nodes.push(Node { offset, parent, end: index + 1, tag: abbreviation.tag() });
            if abbreviation.has_children {
                open.push(index);
                if open.len() > MAX_ENTRY_DEPTH {
                    return Err(crate::Error::malformed("entries are nested too deeply"));
                }
            }
        }
        Ok(())
    }

    fn index_of(&self, offset: u32) -> Option<usize> {
        self.nodes.binary_search_by_key(&offset, |node| node.offset).ok()
    }

    pub fn parent(&self, offset: u32) -> Option<u32> {
        Some(self.nodes.get(self.nodes[self.index_of(offset)?].parent as usize)?.offset)
    }

    pub fn children(&self, offset: u32) -> impl Iterator<Item = Node> {
        let (mut next, end) = self
            .index_of(offset)
            .map_or((0, 0), |index| (index + 1, self.nodes[index].end as usize));
        std::iter::from_fn(move || {
            let node = *self.nodes[..end].get(next)?;
            next = node.end as usize;
            Some(node)
        })
    }

    pub fn descendants(&self, offset: u32) -> &[Node] {
        self.index_of(offset)
            .map_or(&[], |index| &self.nodes[index + 1..self.nodes[index].end as usize])
    }

    pub fn function_at(&self, address: u64) -> Option<u32> {
        let before =
            &self.functions[..self.functions.partition_point(|(range, _)| range.start <= address)];
        let start = before.last()?.0.start;
        // Aliases share their code; the first one described names it.
        let aliases = before.iter().rev().take_while(|(range, _)| range.start == start);
        aliases.filter(|(range, _)| range.contains(&address)).last().map(|&(_, offset)| offset)
    }
}
