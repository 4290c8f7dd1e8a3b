//! `extern __shared__` arrays. Compilers describe nothing of them, so their names and types come
//! from the source.

use wb_target::{Address, AddressSpace, Arch, Machine};

use super::shared::{function_text, static_local_size};
use crate::{Program, Scope};

/// The element type, as it is spelled, if this line declares such an array called `name`.
fn declared_type(line: &str, name: &str) -> Option<String> {
    let (declaration, _) = line.split("//").next()?.split_once('[')?;
    let before = declaration.rsplit([';', '{']).next()?.trim_end().strip_suffix(name)?;
    let words: Vec<&str> = before.split_whitespace().collect();
    let is_one = before.ends_with([' ', '\t', '*'])
        && words.contains(&"extern")
        && words.contains(&"__shared__");
    let is_attribute =
        |word: &&str| word.contains('(') || matches!(*word, "extern" | "__shared__" | "__device__");
    is_one
        .then(|| words.into_iter().filter(|word| !is_attribute(word)).collect::<Vec<_>>().join(" "))
}

impl Scope {
    /// The element type of the `extern __shared__` array that `name` means here, as the source
    /// spells it.
    pub fn extern_shared_type(&self, name: &str) -> Option<String> {
        self.module().filter(|loaded| matches!(loaded.module.arch(), Arch::Amdgpu(_)))?;
        let start = self.function()?.declared_at()?;
        let source = String::from_utf8_lossy(&std::fs::read(start.file.path()).ok()?).into_owned();
        let lines: Vec<&str> = source.lines().collect();
        let (above, from_start) = lines.split_at_checked((start.line as usize).checked_sub(1)?)?;
        let own = function_text(from_start)?.iter();
        let mut types: Vec<String> = own.filter_map(|line| declared_type(line, name)).collect();
        if types.is_empty() {
            let at_file_scope = above
                .iter()
                .filter(|line| !line.starts_with(char::is_whitespace) && !line.contains('{'));
            types.extend(at_file_scope.filter_map(|line| declared_type(line, name)));
        }
        types.dedup();
        types.pop().filter(|_| types.is_empty())
    }
}

impl Program {
    /// Where the `extern __shared__` arrays of the kernel that `machine` runs begin.
    pub fn extern_shared_address(&self, machine: &dyn Machine) -> Option<Address> {
        let entry = machine.kernel_entry()?;
        let module = self.module_at(entry)?;
        Some(Address::new(
            AddressSpace::Local,
            static_local_size(module, &module.symbol_at(entry)?)?,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_extern_shared_array_of_that_name_counts() {
        let declared = |line: &str| declared_type(line, "data");
        assert_eq!(
            declared("  extern __shared__ __align__(16) unsigned char data[];").unwrap(),
            "unsigned char"
        );
        assert_eq!(declared("void k() { extern __shared__ T *data[]; // all").unwrap(), "T *");
        assert_eq!(declared("  extern __shared__ int more_data[];"), None);
        assert_eq!(declared("  __shared__ int data[4]; // extern"), None);
    }
}
