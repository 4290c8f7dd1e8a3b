//! One spelling for each C++ name: the demangler's. Compilers and users write `const char *` and
//! `long unsigned int`, where it writes `char const*` and `unsigned long`.

use super::{ANONYMOUS_NAMESPACE, is_identifier_byte, operator_name_length};

/// Brackets nested deeper than this are copied as they are.
const MAX_DEPTH: usize = 200;

pub fn canonical_name(name: &str) -> String {
    if name.bytes().all(|byte| is_identifier_byte(byte) || byte == b':')
        && name != "unsigned"
        && name != "signed"
    {
        return name.to_owned();
    }
    let mut writer = Writer { rest: name, out: String::with_capacity(name.len()) };
    while !writer.rest.is_empty() {
        writer.list(0);
        writer.copy_token();
    }
    writer.out
}

struct Writer<'a> {
    rest: &'a str,
    out: String,
}

impl<'a> Writer<'a> {
    fn peek(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        let rest = self.rest;
        let word = rest.bytes().take_while(|&byte| is_identifier_byte(byte)).count();
        let length = match rest.as_bytes() {
            [] => 0,
            [b'o', ..] if word == "operator".len() => operator_name_length(rest).unwrap_or(word),
            _ if word > 0 => word,
            [b'(', ..] if rest.starts_with(ANONYMOUS_NAMESPACE) => ANONYMOUS_NAMESPACE.len(),
            [b':', b':', ..] | [b'&', b'&', ..] => 2,
            [b'\'', _, b'\'', ..] => 3,
            _ => 1,
        };
        &rest[..length]
    }

    fn advance(&mut self) -> &'a str {
        let token = self.peek();
        self.rest = &self.rest[token.len()..];
        token
    }

    fn copy_token(&mut self) {
        let token = self.advance();
        match token.strip_prefix("operator") {
            Some(operator) if operator_name_length(token).is_some() => {
                self.push_operator(operator.trim())
            }
            _ => self.push(token),
        }
    }

    fn push_operator(&mut self, operator: &str) {
        self.push("operator");
        let squeezed: String = operator.split_whitespace().collect();
        if !operator.bytes().next().is_some_and(is_identifier_byte) {
            self.out += &squeezed;
        } else if squeezed == "new[]" || squeezed == "delete[]" || operator.contains("operator") {
            self.out += &format!(" {squeezed}");
        } else {
            self.out += &format!(" {}", canonical_name(operator));
        }
    }

    fn push(&mut self, token: &str) {
        let (Some(last), Some(first)) = (self.out.bytes().last(), token.bytes().next()) else {
            return self.out.push_str(token);
        };
        let after_cast = last == b')' && !matches!(token, "const" | "volatile" | "noexcept");
        let word_after_type =
            is_identifier_byte(last) || matches!(last, b'*' | b'&' | b'>' | b')') && !after_cast;
        let spaced = is_identifier_byte(first) && word_after_type
            || last == b','
            || (last == first && matches!(first, b'<' | b'>'))
            || (first == b'(' && self.rest.trim_start().starts_with(['*', '&']) && last != b'(');
        if spaced {
            self.out.push(' ');
        }
        self.out += token;
    }

    /// Comma-separated items, up to a closing bracket.
    fn list(&mut self, depth: usize) {
        loop {
            self.item(depth);
            if self.peek() != "," {
                return;
            }
            self.copy_token();
        }
    }

    fn item(&mut self, depth: usize) {
        let mut constant = false;
        let mut volatile = false;
        let mut builtin = Vec::new();
        let mut named = false;
        loop {
            match self.peek() {
                "const" => constant = true,
                "volatile" => volatile = true,
                "struct" | "class" | "union" | "enum" if !named => {}
                word @ ("signed" | "unsigned" | "short" | "long" | "int" | "char" | "double"
                | "__int128") => {
                    builtin.push(word);
                }
                word if !named && builtin.is_empty() && starts_name(word) => {
                    self.name(depth);
                    named = true;
                    continue;
                }
                _ => break,
            }
            self.advance();
        }
        if !builtin.is_empty() {
            self.push(&builtin_name(&builtin));
        }
        for (present, qualifier) in [(constant, "const"), (volatile, "volatile")] {
            if present {
                self.push(qualifier);
            }
        }
        while !matches!(self.peek(), "" | "," | ")" | ">") {
            self.token_or_group(depth);
        }
    }

    fn name(&mut self, depth: usize) {
        loop {
            if self.peek() != "::" {
                self.token_or_group(depth);
            }
            if self.peek() == "<" {
                self.token_or_group(depth);
            }
            if self.peek() != "::" {
                return;
            }
            self.copy_token();
        }
    }

    fn token_or_group(&mut self, depth: usize) {
        // GCC writes an address as `(& name)`.
        if let Some((name, rest)) =
            self.rest.trim_start().strip_prefix("(& ").and_then(|address| address.split_once(')'))
        {
            self.rest = rest;
            return self.push(&format!("&{name}"));
        }
        let opens = matches!(self.peek(), "(" | "<") && depth < MAX_DEPTH;
        self.copy_token();
        if opens {
            self.list(depth + 1);
            self.copy_token();
        }
    }
}

fn starts_name(token: &str) -> bool {
    token == "::"
        || token == ANONYMOUS_NAMESPACE
        || token.bytes().next().is_some_and(is_identifier_byte)
}

fn builtin_name(words: &[&str]) -> String {
    let has = |word| words.contains(&word);
    let longs = words.iter().filter(|&&word| word == "long").count();
    let base = match longs {
        _ if has("char") => "char",
        _ if has("short") => "short",
        _ if has("__int128") => "__int128",
        0 if has("double") => "double",
        _ if has("double") => "long double",
        0 => "int",
        1 => "long",
        _ => "long long",
    };
    match base {
        _ if has("unsigned") => format!("unsigned {base}"),
        "char" if has("signed") => "signed char".to_owned(),
        _ => base.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::canonical_name;

    #[test]
    fn spellings_converge() {
        for (written, canonical) in [
            ("long unsigned int", "unsigned long"),
            ("Foo<const char *>", "Foo<char const*>"),
            ("map<int,vector<short int>>", "map<int, vector<short> >"),
            ("f(const A::B<int> &, char * const) const", "f(A::B<int> const&, char* const) const"),
            ("A::operator delete [](void*)", "A::operator delete[](void*)"),
            ("operator<< <int>", "operator<< <int>"),
            ("T<void(*)(int), (char)97>", "T<void (*)(int), (char)97>"),
        ] {
            assert_eq!(canonical_name(written), canonical);
        }
    }
}
