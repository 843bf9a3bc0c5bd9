//! Splits a shell script into tokens. Nothing is expanded or executed here.

/// Limits recursion through `${...}`, `$(...)` and arrays.
const MAX_NESTING_DEPTH: usize = 32;

#[derive(Debug, PartialEq, Eq)]
pub enum Token {
    Word(Word),
    /// A newline or `;`.
    Separator,
    /// `&&`, `||` or `|`: the next command may not run in this shell.
    Chain,
    OpenParenthesis,
    CloseParenthesis,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Word {
    pub line: usize,
    pub parts: Vec<Part>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Part {
    /// Literal text from one line, without its quotes.
    Text { text: String, line: usize },
    /// `$NAME`, `${NAME}` or `${NAME:-word}`.
    Variable { name: String, modifier: Option<Modifier>, line: usize },
    /// An expansion that only a shell can perform. `mentions_flag`: its source text has a `-D`.
    Opaque { mentions_flag: bool, line: usize },
}

/// The `:-word` of `${NAME:-word}`. `operator` is `-`, `=`, `+` or `?`.
#[derive(Debug, PartialEq, Eq)]
pub struct Modifier {
    pub operator: char,
    pub treats_empty_as_unset: bool,
    pub word: Word,
}

/// It never quotes the script, which may hold passwords.
#[derive(Debug, PartialEq, Eq)]
pub struct SyntaxError {
    pub line: usize,
    pub problem: &'static str,
}

type Result<T> = std::result::Result<T, SyntaxError>;

pub fn tokenize(script: &str) -> Result<Vec<Token>> {
    let script = script.replace("\r\n", "\n").replace('\r', "\n");
    Lexer { rest: &script, line: 1, depth: 0 }.read_tokens(false)
}

/// The length of the variable name that `text` starts with, or 0.
pub fn measure_name(text: &str) -> usize {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return 0;
    }
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
}

impl Word {
    /// The word's text, if it has no expansion.
    pub fn as_literal(&self) -> Option<&str> {
        match &self.parts[..] {
            [Part::Text { text, .. }] => Some(text),
            _ => None,
        }
    }

    fn push_char(&mut self, character: char, line: usize) {
        match self.parts.last_mut() {
            Some(Part::Text { text, line: last_line }) if *last_line == line => {
                text.push(character)
            }
            _ => self.parts.push(Part::Text { text: character.into(), line }),
        }
    }
}

struct Lexer<'a> {
    rest: &'a str,
    line: usize,
    depth: usize,
}

impl Lexer<'_> {
    /// Reads to the end of the script or, if `is_parenthesized`, through the matching `)`.
    fn read_tokens(&mut self, is_parenthesized: bool) -> Result<Vec<Token>> {
        let (start_line, mut open_count) = (self.line, 0);
        let (mut tokens, mut here_delimiters) = (Vec::new(), Vec::new());
        loop {
            self.skip_blanks();
            if self.rest.is_empty() {
                let error = SyntaxError { line: start_line, problem: "a ( is not closed" };
                return if is_parenthesized { Err(error) } else { Ok(tokens) };
            } else if self.rest.starts_with('#') {
                self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..];
            } else if self.accept("\n") {
                for delimiter in std::mem::take(&mut here_delimiters) {
                    self.skip_here_document(&delimiter)?;
                }
                tokens.push(Token::Separator);
            } else if self.accept("&&") || self.accept("||") || self.accept("|") {
                tokens.push(Token::Chain);
            } else if !self.rest.starts_with("<<<") && (self.accept("<<-") || self.accept("<<")) {
                self.skip_blanks();
                here_delimiters.push(self.read_word()?);
            } else if ["<<<", "&>", ">&", "<&", ">", "<"].into_iter().any(|text| self.accept(text))
            {
                // The target of a redirection is not an argument.
                self.skip_blanks();
                self.read_word()?;
            } else if self.accept(";") || self.accept("&") {
                tokens.push(Token::Separator);
            } else if self.accept("(") {
                open_count += 1;
                tokens.push(Token::OpenParenthesis);
            } else if self.accept(")") {
                if is_parenthesized && open_count == 0 {
                    return Ok(tokens);
                }
                open_count -= 1;
                tokens.push(Token::CloseParenthesis);
            } else {
                tokens.push(Token::Word(self.read_word()?));
            }
        }
    }

    fn read_word(&mut self) -> Result<Word> {
        let mut word = self.read_until(|c| " \t\n;&|()<>".contains(c), false)?;
        if word.as_literal().is_some_and(|text| text.ends_with('=')) && self.accept("(") {
            // An array counts as its elements, joined by spaces.
            for token in self.nest(|lexer| lexer.read_tokens(true))? {
                if let Token::Word(element) = token {
                    word.parts.extend(element.parts);
                    word.push_char(' ', element.line);
                }
            }
        }
        Ok(word)
    }

    /// Stops before the first unquoted character for which `is_end` holds.
    fn read_until(&mut self, is_end: fn(char) -> bool, is_double_quoted: bool) -> Result<Word> {
        let mut word = Word { line: self.line, parts: Vec::new() };
        while !self.rest.starts_with(is_end) {
            let (line, source) = (self.line, self.rest);
            let Some(character) = self.next_char() else { break };
            match character {
                '\\' => match self.next_char() {
                    None | Some('\n') => {}
                    Some(escaped) => {
                        if is_double_quoted && !"$`\"\\".contains(escaped) {
                            word.push_char('\\', line);
                        }
                        word.push_char(escaped, line);
                    }
                },
                '\'' if !is_double_quoted => {
                    while !self.accept("'") {
                        let (character_line, problem) = (self.line, "a ' is not closed");
                        let quoted = self.next_char().ok_or(SyntaxError { line, problem })?;
                        word.push_char(quoted, character_line);
                    }
                }
                '"' => {
                    let quoted = self.nest(|lexer| lexer.read_until(|c| c == '"', true))?;
                    self.expect("\"", line, "a \" is not closed")?;
                    word.parts.extend(quoted.parts);
                }
                '`' => {
                    self.skip_through('`', line)?;
                    word.parts.push(self.build_opaque(source, line));
                }
                '$' => match self.nest(|lexer| lexer.read_expansion(is_double_quoted))? {
                    Some(expansion) => word.parts.push(expansion),
                    None => word.push_char('$', line),
                },
                _ => word.push_char(character, line),
            }
        }
        Ok(word)
    }

    /// Reads what follows a `$`. Returns `None` if the `$` is literal.
    fn read_expansion(&mut self, is_double_quoted: bool) -> Result<Option<Part>> {
        let (line, source) = (self.line, self.rest);
        if let Some(name) = self.read_name() {
            return Ok(Some(Part::Variable { name, modifier: None, line }));
        }
        if self.accept("{") {
            let name = self.read_name();
            _ = self.accept("[@]") || self.accept("[*]");
            let treats_empty_as_unset = self.accept(":");
            let operator = self.rest.chars().next().filter(|c| "-=+?".contains(*c));
            self.rest = &self.rest[usize::from(operator.is_some())..];
            let word = self.read_until(|c| c == '}', is_double_quoted)?;
            self.expect("}", line, "a ${ is not closed")?;
            if let Some(name) = name
                && (operator.is_some() || (word.parts.is_empty() && !treats_empty_as_unset))
            {
                let modifier =
                    operator.map(|operator| Modifier { operator, treats_empty_as_unset, word });
                return Ok(Some(Part::Variable { name, modifier, line }));
            }
        } else if self.accept("(") {
            self.read_tokens(true)?;
        } else if !is_double_quoted && self.accept("'") {
            self.skip_through('\'', line)?;
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit() || "@*#?$!-".contains(c)) {
            self.next_char();
        } else {
            return Ok(None);
        }
        Ok(Some(self.build_opaque(source, line)))
    }

    fn read_name(&mut self) -> Option<String> {
        let name;
        (name, self.rest) = self.rest.split_at(measure_name(self.rest));
        (!name.is_empty()).then(|| name.to_owned())
    }

    /// `source` is what `self.rest` was at the start of the expansion.
    fn build_opaque(&self, source: &str, line: usize) -> Part {
        let mentions_flag = source[..source.len() - self.rest.len()].contains("-D");
        Part::Opaque { mentions_flag, line }
    }

    fn skip_through(&mut self, quote: char, line: usize) -> Result<()> {
        loop {
            match self.next_char().ok_or(SyntaxError { line, problem: "a quote is not closed" })? {
                '\\' => _ = self.next_char(),
                character if character == quote => return Ok(()),
                _ => {}
            }
        }
    }

    fn skip_here_document(&mut self, delimiter: &Word) -> Result<()> {
        while !self.rest.is_empty() {
            let text;
            (text, self.rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            self.line += 1;
            if Some(text.trim()) == delimiter.as_literal() {
                return Ok(());
            }
        }
        Err(SyntaxError { line: delimiter.line, problem: "a here-document is not closed" })
    }

    fn nest<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING_DEPTH {
            return Err(SyntaxError {
                line: self.line,
                problem: "expansions are nested too deeply",
            });
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn skip_blanks(&mut self) {
        while self.accept(" ") || self.accept("\t") || self.accept("\\\n") {}
    }

    fn next_char(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        self.line += usize::from(character == '\n');
        Some(character)
    }

    fn accept(&mut self, text: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(text) else { return false };
        self.rest = rest;
        self.line += usize::from(text.ends_with('\n'));
        true
    }

    fn expect(&mut self, text: &str, line: usize, problem: &'static str) -> Result<()> {
        self.accept(text).ok_or(SyntaxError { line, problem })
    }
}
