package runner

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
)

// A scope is what an expression can name. Contexts are data with no schema.
type scope struct {
	contexts map[string]any
	// succeeded and failed are the results of success() and failure(). After a skipped job neither holds.
	succeeded, failed bool
}

var (
	embedded = regexp.MustCompile(`\$\{\{(.*?)\}\}`)
	token    = regexp.MustCompile(`'(?:[^']|'')*'|[A-Za-z_][\w-]*|&&|\|\||[!=]=|\S`)
	status   = regexp.MustCompile(`\b(success|failure|cancelled|always)\(`)
)

// expand replaces each ${{ expression }} in text.
func (s scope) expand(text string) string {
	return embedded.ReplaceAllStringFunc(text, func(expression string) string {
		if value := s.evaluate(expression); value != nil {
			return fmt.Sprint(value)
		}
		return ""
	})
}

func (s scope) expandAll(texts map[string]string) map[string]string {
	expanded := map[string]string{}
	for name, text := range texts {
		expanded[name] = s.expand(text)
	}
	return expanded
}

// holds decides an `if`. One that asks for no status also needs success().
func (s scope) holds(condition string) bool {
	return (s.succeeded || status.MatchString(condition)) && (condition == "" || truthy(s.evaluate(condition)))
}

// evaluate panics at what it does not know, so that no test passes on a guess.
func (s scope) evaluate(expression string) any {
	p := &parser{s, token.FindAllString(strings.TrimSuffix(strings.TrimPrefix(expression, "${{"), "}}"), -1)}
	value := p.or()
	if len(p.rest) > 0 {
		panic("cannot evaluate " + expression)
	}
	return value
}

func truthy(value any) bool { return value != nil && value != false && value != "" }

type parser struct {
	scope
	rest []string
}

func (p *parser) next() string {
	first := p.rest[0]
	p.rest = p.rest[1:]
	return first
}

func (p *parser) take(want string) bool {
	return len(p.rest) > 0 && p.rest[0] == want && p.next() != ""
}

func (p *parser) or() any {
	value := p.and()
	for p.take("||") {
		if right := p.and(); !truthy(value) {
			value = right
		}
	}
	return value
}

func (p *parser) and() any {
	value := p.comparison()
	for p.take("&&") {
		if right := p.comparison(); truthy(value) {
			value = right
		}
	}
	return value
}

func (p *parser) comparison() any {
	left := p.operand()
	switch {
	case p.take("=="):
		return equal(left, p.operand())
	case p.take("!="):
		return !equal(left, p.operand())
	}
	return left
}

// equal ignores case. Values of two types are compared as numbers, so true is not 'true'.
func equal(a, b any) bool {
	first, firstIsText := a.(string)
	if second, ok := b.(string); ok && firstIsText {
		return strings.EqualFold(first, second)
	}
	return a == b || !truthy(a) && !truthy(b)
}

func (p *parser) operand() (value any) {
	switch word := p.next(); {
	case word == "!":
		return !truthy(p.operand())
	case word == "(":
		value = p.or()
		p.next()
	case word == "true" || word == "false":
		value = word == "true"
	case word[0] == '\'':
		value = strings.ReplaceAll(word[1:len(word)-1], "''", "'")
	case p.take("("):
		var args []any
		for !p.take(")") {
			args = append(args, p.or())
			p.take(",")
		}
		value = p.call(word, args)
	default:
		var known bool
		if value, known = p.contexts[word]; !known {
			panic("the context " + word + " is not available here")
		}
	}
	for p.take(".") {
		value = property(value, p.next())
	}
	return value
}

func property(of any, name string) any {
	switch of := of.(type) {
	case map[string]any:
		return of[name]
	case map[string]string:
		if value, ok := of[name]; ok {
			return value
		}
	}
	return nil
}

func (p *parser) call(name string, args []any) (value any) {
	switch name {
	case "failure":
		return p.failed
	case "cancelled":
		return false
	case "hashFiles": // only keys of caches use it, and Go's caches are the machine's
		return "hash"
	case "fromJSON":
		if err := json.Unmarshal([]byte(args[0].(string)), &value); err != nil {
			panic(fmt.Sprintf("fromJSON(%q): %v", args[0], err))
		}
		return value
	}
	panic("unknown function " + name)
}
