//! The parts of MATCH_RECOGNIZE that sqlparser lacks.
//!
//! It reads only some patterns, so the tokenizer hands it each as one quoted symbol, which is read here.
//! It takes the clause only after a table's name, so a subquery goes through it as the argument of one.

use snowmelt_functions::{Pattern, RowPattern};
use snowmelt_types::{Error, Result};
use sqlparser::ast;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::errors::syntax_error;
use super::keywords::keyword;
use super::tokens::is_word;
use crate::names::position;

const MAX_DEPTH: usize = 32;
/// No statement can spell this name.
const SUBQUERY: &str = "(subquery)";

/// Follows the tokens of a statement as they are made.
#[derive(Default)]
pub struct PatternTokens {
    /// How many parentheses are open since MATCH_RECOGNIZE.
    depth: Option<usize>,
    /// The text so far, and how many parentheses it has open.
    pattern: Option<(String, usize)>,
}

impl PatternTokens {
    /// Takes a token if it is part of a pattern. `tokens` are those before it.
    pub fn takes(&mut self, token: &TokenWithSpan, tokens: &mut Vec<TokenWithSpan>) -> bool {
        let made = |made| TokenWithSpan { token: made, span: token.span };
        if let Some((text, open)) = &mut self.pattern {
            match &token.token {
                Token::RParen if *open == 0 => {
                    tokens.push(made(Token::make_word(text, Some('"'))));
                    self.pattern = None;
                }
                other => {
                    *open = *open + usize::from(*other == Token::LParen)
                        - usize::from(*other == Token::RParen);
                    *text += &if let Token::Whitespace(_) = other {
                        " ".into()
                    } else {
                        other.to_string()
                    };
                    return true;
                }
            }
        }
        let follows = |word| tokens.last().is_some_and(|last| is_word(&last.token, word));
        match (&token.token, self.depth) {
            (Token::LParen, None) if follows("MATCH_RECOGNIZE") => {
                self.depth = Some(1);
                name_subquery(tokens);
            }
            (Token::LParen, Some(depth)) => {
                self.pattern = (depth == 1 && follows("PATTERN")).then(Default::default);
                self.depth = Some(depth + 1);
            }
            (Token::RParen, Some(depth)) => self.depth = Some(depth - 1).filter(|it| *it > 0),
            (word @ Token::Word(_), Some(1))
                if follows("TO")
                    && !["NEXT", "FIRST", "LAST"].iter().any(|it| is_word(word, it)) =>
            {
                tokens.push(made(Token::make_keyword("LAST")));
            }
            _ => {}
        }
        false
    }
}

/// Makes `(query) alias MATCH_RECOGNIZE` into `SUBQUERY((query)) alias MATCH_RECOGNIZE`.
fn name_subquery(tokens: &mut Vec<TokenWithSpan>) {
    let Some(end) = tokens.iter().rposition(|it| !matches!(it.token, Token::Word(_))) else {
        return;
    };
    let mut open = 0;
    let start = (0..=end).rev().find(|index| {
        open += i32::from(tokens[*index].token == Token::RParen)
            - i32::from(tokens[*index].token == Token::LParen);
        open <= 0
    });
    let words = &tokens[end + 1..tokens.len() - 1];
    let is_alias = words.len() <= 1 || words.len() == 2 && keyword(&words[0].token) == Keyword::AS;
    let is_query =
        |start: &usize| ["SELECT", "WITH"].iter().any(|it| is_word(&tokens[start + 1].token, it));
    if let Some(start) = start.filter(|start| is_alias && *start < end).filter(is_query) {
        let at = |index: usize, token| TokenWithSpan { token, span: tokens[index].span };
        let before = [at(start, Token::make_word(SUBQUERY, None)), at(start, Token::LParen)];
        tokens.insert(end + 1, at(end, Token::RParen));
        tokens.splice(start..start, before);
    }
}

/// Undoes that in the tree.
pub fn restore_subquery(factor: &mut ast::TableFactor) {
    use ast::{FunctionArg::Unnamed, FunctionArgExpr};
    if let ast::TableFactor::Table { name, args: Some(args), alias, .. } = factor
        && let [Unnamed(FunctionArgExpr::Expr(ast::Expr::Subquery(query)))] = &args.args[..]
        && name.to_string() == SUBQUERY
    {
        let (subquery, alias) = (query.clone(), alias.take());
        *factor = ast::TableFactor::Derived { lateral: false, subquery, alias, sample: None };
    }
}

/// Also gives the names of its symbols, by their numbers.
pub fn parse_row_pattern(written: &ast::MatchRecognizePattern) -> Result<(Pattern, Vec<String>)> {
    let ast::MatchRecognizePattern::Symbol(ast::MatchRecognizeSymbol::Named(text)) = written else {
        return Err(Error::unsupported("a MATCH_RECOGNIZE within the clauses of another"));
    };
    let mut reader = Reader { rest: &text.value, symbols: Vec::new(), depth: 0 };
    let pattern = reader.either().and_then(|pattern| match reader.rest.trim() {
        "" => Ok(pattern),
        _ => Err(reader.expected("the end of the pattern")),
    });
    Ok((pattern.map_err(|error| error.at(position(text.span)))?, reader.symbols))
}

struct Reader<'a> {
    rest: &'a str,
    symbols: Vec<String>,
    depth: usize,
}

impl Reader<'_> {
    fn eat(&mut self, mark: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, mark: char) -> Result<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("'{mark}'"))) }
    }

    fn expected(&self, what: &str) -> Error {
        syntax_error(format_args!(
            "expected {what} before '{:.20}' in the pattern",
            self.rest.trim()
        ))
    }

    fn either(&mut self) -> Result<Pattern> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::unsupported(format_args!("a pattern nested over {MAX_DEPTH} deep")));
        }
        let mut choices = vec![self.sequence()?];
        while self.eat('|') {
            choices.push(self.sequence()?);
        }
        self.depth -= 1;
        // Snowflake's manual has | bind tighter than a sequence, and the standard has it looser.
        if choices.len() > 1 && choices.iter().any(|parts| parts.len() > 1) {
            return Err(Error::unsupported("a sequence beside | without parentheses in a pattern")
                .with_hint("Write (A B) | C, or A (B | C)."));
        }
        Ok(Pattern::Either(choices.into_iter().map(Pattern::Sequence).collect()))
    }

    fn sequence(&mut self) -> Result<Vec<Pattern>> {
        let mut parts = vec![self.repeated()?];
        while self.rest.trim_start().starts_with(|next| !"|),-".contains(next)) {
            parts.push(self.repeated()?);
        }
        Ok(parts)
    }

    fn repeated(&mut self) -> Result<Pattern> {
        let pattern = self.primary()?;
        let opens_exclusion = self
            .rest
            .trim_start()
            .strip_prefix('{')
            .is_some_and(|it| it.trim_start().starts_with('-'));
        let (least, most) = if self.eat('*') {
            (0, None)
        } else if self.eat('+') {
            (1, None)
        } else if self.eat('?') {
            (0, Some(1))
        } else if !opens_exclusion && self.eat('{') {
            let least = self.count()?;
            let most = if self.eat(',') { self.count()? } else { least.or(Some(0)) };
            self.expect('}')?;
            (least.unwrap_or(0), most)
        } else {
            return Ok(pattern);
        };
        if most.is_some_and(|most| most < least) {
            return Err(Error::invalid("In a pattern, {n, m} needs an n of at most m."));
        }
        Ok(Pattern::Repeated { pattern: Box::new(pattern), least, most, is_greedy: !self.eat('?') })
    }

    fn count(&mut self) -> Result<Option<usize>> {
        let text = self.rest.trim_start();
        let (digits, rest) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let count = (!digits.is_empty()).then(|| digits.parse::<u32>()).transpose();
        let count = count.map_err(|_| self.expected("a smaller number"))?;
        self.rest = rest;
        Ok(count.map(|count| count as usize))
    }

    fn primary(&mut self) -> Result<Pattern> {
        if self.eat('^') {
            return Ok(Pattern::Start);
        }
        if self.eat('$') {
            return Ok(Pattern::End);
        }
        if self.eat('(') {
            return self.either().and_then(|inner| self.expect(')').map(|()| inner));
        }
        if self.eat('{') {
            self.expect('-')?;
            let inner = Box::new(self.either()?);
            return self
                .expect('-')
                .and_then(|()| self.expect('}'))
                .map(|()| Pattern::Excluded(inner));
        }
        let name = self.name()?;
        if name == "PERMUTE" && self.eat('(') {
            let mut parts = vec![self.either()?];
            while self.eat(',') {
                parts.push(self.either()?);
            }
            return self.expect(')').map(|()| Pattern::Permutation(parts));
        }
        let known = self.symbols.iter().position(|symbol| *symbol == name);
        let number = known.unwrap_or(self.symbols.len());
        if number == RowPattern::MAX_SYMBOLS {
            return Err(Error::unsupported(format_args!("a pattern of over {number} symbols")));
        }
        self.symbols.extend(known.is_none().then_some(name));
        Ok(Pattern::Symbol(number))
    }

    fn name(&mut self) -> Result<String> {
        let is_part = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
        let quoted = self.rest.strip_prefix('"').and_then(|rest| rest.split_once('"'));
        let (name, rest) = quoted.unwrap_or_else(|| {
            self.rest.split_at(self.rest.find(|c| !is_part(c)).unwrap_or(self.rest.len()))
        });
        if name.is_empty() {
            return Err(self.expected("a symbol"));
        }
        self.rest = rest;
        Ok(if quoted.is_some() { name.into() } else { name.to_ascii_uppercase() })
    }
}
