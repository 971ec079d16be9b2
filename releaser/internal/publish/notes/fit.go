package notes

import (
	"bytes"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"
)

// Fit returns body if it has at most limit bytes. Otherwise it returns as much
// of its start as fits beside a link to the whole text at moreURL, which may be
// empty. It cuts between lines where it can, closes a code block that it cuts,
// and keeps the link definitions that the remaining text uses.
func Fit(body string, limit int, moreURL string) string {
	if len(body) <= limit {
		return body
	}
	footer := "\n*These notes are shortened.*\n"
	if moreURL != "" {
		footer = "\n[Read the rest of these notes](<" + strings.NewReplacer("<", "%3C", ">", "%3E", "\n", "", `\`, "%5C").Replace(moreURL) + ">)\n"
	}
	if len(footer) >= limit {
		return body[:runeStart(body, max(limit, 0))]
	}
	doc := parse([]byte(body))
	shortened := func(cut int) string { return doc.upTo(cut) + footer }
	// The length grows with the cut nearly everywhere, and the loop makes up for the rest.
	cut := sort.Search(limit, func(cut int) bool { return len(shortened(cut+1)) > limit })
	if line := strings.LastIndexByte(body[:cut], '\n'); line > cut/2 {
		cut = line + 1
	}
	for cut > 0 && len(shortened(cut)) > limit {
		cut /= 2
	}
	return shortened(cut)
}

func runeStart(text string, at int) int {
	for at > 0 && !utf8.RuneStart(text[at]) {
		at--
	}
	return at
}

var opener = regexp.MustCompile("^ {0,3}(`{3,}|~{3,}|<!--)")

// upTo returns the document's start, made whole so that text can follow it.
func (d *document) upTo(cut int) string {
	for cut > 0 && !utf8.RuneStart(d.source[cut]) {
		cut--
	}
	closer := ""
	if i := slices.IndexFunc(d.blocks, func(b block) bool { return b.start < cut && cut < b.end }); i >= 0 {
		b := d.blocks[i]
		whole := bytes.TrimRight(d.source[b.start:b.end], " \t\n")
		switch mark := opener.FindSubmatch(whole); {
		case cut >= b.start+len(whole):
		case b.hidden || b.level > 0 || mark != nil && (mark[1][0] == '<' || cut < b.start+len(mark[0])):
			cut = b.start
		case mark != nil:
			cut = min(cut, b.start+bytes.LastIndexByte(whole, '\n')+1) // before its own closing fence
			closer = string(mark[1]) + "\n"
		}
	}
	if cut == 0 {
		return ""
	}
	return strings.TrimRight(string(d.source[:cut]), " \t\n") + "\n" + closer + d.definitionsFor(0, cut)
}
