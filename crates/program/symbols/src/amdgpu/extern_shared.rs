//! `extern __shared__` arrays. Compilers describe nothing of them, so their names and types come
//! from the source.

use wb_target::{Address, AddressSpace, Arch, Machine};

use super::shared::{function_text, static_local_size};
use crate::{LexicalScope, Program};

/// The element types, as they are spelled, of the arrays called `name` that this line declares so.
fn declared_types(line: &str, name: &str) -> Vec<String> {
    let code = line.split("//").next().unwrap_or_default();
    let by_macro = code.split("HIP_DYNAMIC_SHARED").skip(1).filter_map(|rest| {
        let (arguments, _) = rest.trim_start().strip_prefix('(')?.split_once(')')?;
        let (element, declared) = arguments.rsplit_once(',')?;
        (declared.trim() == name).then(|| element.trim().to_owned())
    });
    let statements = code.split([';', '{', '}']);
    statements.filter_map(|statement| declared_type(statement, name)).chain(by_macro).collect()
}

fn declared_type(statement: &str, name: &str) -> Option<String> {
    let (declarators, _) = statement.rsplit_once('[')?;
    let (first, others) = declarators.split_once('[').unwrap_or((declarators, ""));
    let first = first.trim_end();
    let start = first.trim_end_matches(|letter: char| letter.is_alphanumeric() || letter == '_');
    // In `int a[], b[]` only the first declarator follows the type.
    let is_later =
        |declarator: &str| declarator.split('[').next().is_some_and(|it| it.trim() == name);
    let element = match &first[start.len()..] == name {
        true if others.is_empty() || others.contains(',') => start,
        false if others.split(',').skip(1).any(is_later) => start.trim_end_matches(['*', ' ']),
        _ => return None,
    };
    let words: Vec<&str> = element.split_whitespace().collect();
    let is_attribute =
        |word: &&str| word.contains('(') || matches!(*word, "extern" | "__shared__" | "__device__");
    (words.contains(&"extern") && words.contains(&"__shared__"))
        .then(|| words.into_iter().filter(|word| !is_attribute(word)).collect::<Vec<_>>().join(" "))
}

impl LexicalScope {
    /// The element type of the `extern __shared__` array that `name` means here, as the source
    /// spells it.
    pub fn extern_shared_type(&self, name: &str) -> Option<String> {
        self.module().filter(|loaded| matches!(loaded.module.arch(), Arch::Amdgpu(_)))?;
        let start = self.function()?.declared_at()?;
        let source = String::from_utf8_lossy(&start.file.read()?).into_owned();
        let lines: Vec<&str> = source.lines().collect();
        let (above, from_start) = lines.split_at_checked((start.line as usize).checked_sub(1)?)?;
        let own = function_text(from_start)?.iter();
        let mut types: Vec<String> = own.flat_map(|line| declared_types(line, name)).collect();
        if types.is_empty() {
            let at_file_scope = above
                .iter()
                .filter(|line| !line.starts_with(char::is_whitespace) && !line.contains('{'));
            types.extend(at_file_scope.flat_map(|line| declared_types(line, name)));
        }
        types.dedup();
        if types.len() == 1 { types.pop() } else { None }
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
        let declared = |line: &str| declared_types(line, "data").pop();
        assert_eq!(
            declared("  extern __shared__ __align__(16) unsigned char data[];").unwrap(),
            "unsigned char"
        );
        assert_eq!(declared("void k() { extern __shared__ T *data[]; // all").unwrap(), "T *");
        assert_eq!(declared("__shared__ int a[4]; extern __shared__ T data[];").unwrap(), "T");
        assert_eq!(declared("  extern __shared__ int *a[], data[];").unwrap(), "int");
        assert_eq!(declared("  HIP_DYNAMIC_SHARED(float, data)").unwrap(), "float");
        assert_eq!(declared("  extern __shared__ int data[][4];"), None);
        assert_eq!(declared("  extern __shared__ int more_data[];"), None);
        assert_eq!(declared("  __shared__ int data[4]; // extern"), None);
    }
}
