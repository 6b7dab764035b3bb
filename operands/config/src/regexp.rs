//! Tells whether Go's `regexp` package compiles a pattern, without compiling it.

/// What Go makes of a pattern.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It compiles.
    Valid,
    /// It depends on Go's version or on limits inside it: a rare Unicode class, or a huge pattern.
    Unsure,
    /// It does not compile, for this reason.
    Invalid(String),
}

/// The most copies that counted repeats may make, also when nested.
const MAX_REPEAT: usize = 1000;

/// Bounds well within Go's own on nesting and on the size of the compiled program.
const SURE_DEPTH: usize = 200;
const SURE_LENGTH: usize = 50_000;
const SURE_EXPANDED_LENGTH: usize = 1_000_000;

const POSIX_CLASSES: &str =
    "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
const UNICODE_CLASSES: &str = "Any C Cc Cf Co Cs L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po \
    Ps S Sc Sk Sm So Z Zl Zp Zs Arabic Common Cyrillic Greek Han Hangul Hebrew Hiragana Katakana Latin Thai";

/// Checks a pattern against Go's syntax.
pub fn check(pattern: &str) -> Verdict {
    let mut checker = Checker {
        rest: pattern,
        last_posix_end: pattern.rfind(":]").map(|at| pattern.len() - at),
        unsure: pattern.len() > SURE_LENGTH,
    };
    match checker.pattern() {
        Err(why) => Verdict::Invalid(why.into()),
        Ok(copies) if checker.unsure || pattern.len() * copies > SURE_EXPANDED_LENGTH => Verdict::Unsure,
        Ok(_) => Verdict::Valid,
    }
}

type Checked<T> = Result<T, &'static str>;

/// An open group, or the pattern itself. Both fields count the copies that counted repeats make of a part.
#[derive(Default)]
struct Group {
    /// The part that a repeat would apply to, if there is one.
    last: Option<usize>,
    /// The most of any part before that.
    most: usize,
}

impl Group {
    fn advance(&mut self, next: Option<usize>) {
        self.most = self.copies();
        self.last = next;
    }

    fn copies(&self) -> usize {
        self.most.max(self.last.unwrap_or(1))
    }
}

struct Checker<'a> {
    rest: &'a str,
    /// How far from the end the last `:]` starts, which saves searching for one in vain.
    last_posix_end: Option<usize>,
    unsure: bool,
}

impl<'a> Checker<'a> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Consumes through `end`, and returns what came before it.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn pattern(&mut self) -> Checked<usize> {
        let (mut group, mut outer) = (Group::default(), Vec::new());
        let mut after_repeat = false;
        while let Some(c) = self.next() {
            let repeat = match c {
                '*' | '+' | '?' => Some(1),
                '{' => self.counted_repeat()?,
                _ => None,
            };
            if let Some(count) = repeat {
                self.eat("?");
                group.last = Some(repeated(group.last, count, after_repeat)?);
            }
            after_repeat = repeat.is_some();
            match c {
                _ if after_repeat => {}
                '(' if self.opens_group()? => {
                    outer.push(std::mem::take(&mut group));
                    self.unsure |= outer.len() > SURE_DEPTH;
                }
                '(' => {}
                ')' => {
                    let copies = group.copies();
                    group = outer.pop().ok_or("a `)` closes no group")?;
                    group.advance(Some(copies));
                }
                '|' => group.advance(None),
                '\\' if self.eat("Q") => {
                    if !self.until("\\E").unwrap_or_else(|| std::mem::take(&mut self.rest)).is_empty() {
                        group.advance(Some(1));
                    }
                }
                _ => {
                    self.atom(c)?;
                    group.advance(Some(1));
                }
            }
        }
        if outer.is_empty() { Ok(group.copies()) } else { Err("a `(` is never closed") }
    }

    fn atom(&mut self, first: char) -> Checked<()> {
        match first {
            '[' => self.class(),
            '\\' if ["A", "b", "B", "z"].iter().any(|anchor| self.eat(anchor)) || self.class_escape()? => {
                Ok(())
            }
            '\\' => self.escape().map(drop),
            _ => Ok(()),
        }
    }

    /// After `{`: the most copies that it makes, or `None` if the brace is just text.
    fn counted_repeat(&mut self) -> Checked<Option<usize>> {
        let start = self.rest;
        let Some((min, max)) = self.bounds() else {
            self.rest = start;
            return Ok(None);
        };
        match max {
            Some(max) if max < min => Err("a repeat's first count is above its second"),
            _ => Ok(Some(max.unwrap_or(min.max(1)))),
        }
    }

    fn bounds(&mut self) -> Option<(usize, Option<usize>)> {
        let min = self.count()?;
        if self.eat(",}") {
            return Some((min, None));
        }
        let max = if self.eat(",") { self.count()? } else { min };
        self.eat("}").then_some((min, Some(max)))
    }

    fn count(&mut self) -> Option<usize> {
        let digits = self.take_while(|c| c.is_ascii_digit());
        (digits == "0" || digits.starts_with(|c| c != '0')).then(|| digits.parse().unwrap_or(usize::MAX))
    }

    /// After `(`: whether a group begins, as opposed to only flags being set.
    fn opens_group(&mut self) -> Checked<bool> {
        const UNSUPPORTED: &str =
            "after `(?` Go has only names and the flags i, m, s and U, and no look-around";
        if !self.eat("?") {
            return Ok(true);
        }
        if self.eat("P<") || self.eat("<") {
            let name = self.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
            return if !name.is_empty() && self.eat(">") { Ok(true) } else { Err(UNSUPPORTED) };
        }
        let is_flag = |c| "imsU".contains(c);
        self.take_while(is_flag);
        if self.eat("-") && self.take_while(is_flag).is_empty() {
            return Err(UNSUPPORTED);
        }
        match self.next() {
            Some(':') => Ok(true),
            Some(')') => Ok(false),
            _ => Err(UNSUPPORTED),
        }
    }

    /// After `[`. The first member may be `]`.
    fn class(&mut self) -> Checked<()> {
        self.eat("^");
        loop {
            self.class_member()?;
            if self.eat("]") {
                return Ok(());
            }
        }
    }

    fn class_member(&mut self) -> Checked<()> {
        if self.last_posix_end.is_some_and(|end| end + 2 <= self.rest.len()) && self.eat("[:") {
            self.eat("^");
            let name = self.until(":]").unwrap_or_default();
            return if is_among(name, POSIX_CLASSES) {
                Ok(())
            } else {
                Err("a `[:name:]` class is not known")
            };
        }
        let start = self.rest;
        if self.eat("\\") && self.class_escape()? {
            return Ok(());
        }
        self.rest = start;
        let low = self.class_char()?;
        if !self.rest.starts_with("-]") && self.eat("-") && self.class_char()? < low {
            return Err("a range in `[ ]` runs backwards");
        }
        Ok(())
    }

    fn class_char(&mut self) -> Checked<u32> {
        match self.next().ok_or("a `[` is never closed")? {
            '\\' => self.escape(),
            c => Ok(c.into()),
        }
    }

    /// After a backslash: consumes a class such as `d` or `p{Greek}`, if there is one.
    fn class_escape(&mut self) -> Checked<bool> {
        if !(self.eat("p") || self.eat("P")) {
            return Ok(["d", "D", "s", "S", "w", "W"].iter().any(|class| self.eat(class)));
        }
        let name: String = if self.eat("{") {
            self.until("}").unwrap_or_default().into()
        } else {
            self.next().into_iter().collect()
        };
        let name = name.strip_prefix('^').unwrap_or(&name);
        // Newer versions of Go know more names, and take them in any case.
        if name.len() < 2 && !is_among(&name.to_uppercase(), UNICODE_CLASSES) {
            return Err("`\\p` is not followed by a Unicode class");
        }
        self.unsure |= !is_among(name, UNICODE_CLASSES);
        Ok(true)
    }

    /// After a backslash: the character that the escape stands for.
    fn escape(&mut self) -> Checked<u32> {
        let is_octal = |c: char| c.is_digit(8);
        let code = match self.next().ok_or("it ends in a backslash")? {
            c @ '0'..='7' if c == '0' || self.rest.starts_with(is_octal) => {
                let more = self.rest.chars().take(2).take_while(|&c| is_octal(c)).count();
                self.digits(more, 8, u32::from(c) - u32::from('0'))
            }
            '1'..='9' => return Err("Go has no back-references"),
            'x' if self.eat("{") => u32::from_str_radix(self.take_while(|c| c.is_ascii_hexdigit()), 16)
                .ok()
                .filter(|&code| code <= char::MAX.into() && self.eat("}")),
            'x' => self.digits(2, 16, 0),
            'a' => Some(7),
            't' => Some(9),
            'n' => Some(10),
            'v' => Some(11),
            'f' => Some(12),
            'r' => Some(13),
            c => (c.is_ascii() && !c.is_ascii_alphanumeric()).then_some(c.into()),
        };
        code.ok_or("it has an escape that Go does not know")
    }

    fn digits(&mut self, count: usize, radix: u32, start: u32) -> Option<u32> {
        (0..count).try_fold(start, |code, _| Some(code * radix + self.next()?.to_digit(radix)?))
    }
}

/// The copies of a part once it is repeated.
fn repeated(part: Option<usize>, count: usize, after_repeat: bool) -> Checked<usize> {
    let part = part.ok_or("a repeat has nothing before it; for any text write `.*`")?;
    if after_repeat {
        return Err("one repeat follows another");
    }
    match part.saturating_mul(count) {
        copies @ ..=MAX_REPEAT => Ok(copies.max(1)),
        _ => Err("repeats make more than 1000 copies"),
    }
}

fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|known| known == name)
}
