package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"html"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// What GitHub's runner takes. It drops a step's summary whole if that passes 1 MiB.
const (
	maxAnnotation = 4000
	maxSummary    = 256 << 10
)

// onRunner reports whether this is a step of a GitHub Actions job.
func (a *app) onRunner() bool { return a.env.get("GITHUB_ACTIONS") == "true" }

// setOutput sets an output of the workflow's step. Off a runner it does nothing.
func (a *app) setOutput(name, value string) error {
	line := name + "=%s\n"
	if strings.ContainsAny(value, "\r\n") {
		end := rand.Text() // no value can hold it, and so end early and go on as another output
		line = name + "<<" + end + "\n%s\n" + end + "\n"
	}
	return a.appendToRunner("GITHUB_OUTPUT", fmt.Sprintf(line, a.env.secrets.Redact(value)))
}

// summarize adds to the step's summary. Losing that is no reason to fail.
func (a *app) summarize(text string) {
	if err := a.appendToRunner("GITHUB_STEP_SUMMARY", text); err != nil {
		a.warnf("%v", err)
	}
}

func (a *app) appendToRunner(variable, text string) error {
	name := a.env.get(variable)
	if name == "" {
		return nil
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err == nil {
		_, err = file.WriteString(text)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("writing to %s: %w\nOutside a workflow's step, unset that variable.", variable, err)
	}
	return nil
}

// annotation returns the command that shows text as an error or a warning, at
// the file and line that it names.
func (a *app) annotation(level, text string) string {
	text = inert(a.env.secrets.Redact(text))
	properties := "title=Slipway"
	if file, line := placeIn(a.env.get("GITHUB_WORKSPACE"), text); file != "" {
		properties += ",file=" + strings.NewReplacer(":", "%3A", ",", "%2C").Replace(escapeData(file)) + ",line=" + line
	}
	return "::" + level + " " + properties + "::" + escapeData(cut(text, maxAnnotation)) + "\n"
}

func escapeData(text string) string {
	return strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A").Replace(text)
}

var place = regexp.MustCompile(`([^\s:"'()]+):([1-9]\d*)[:)]`)

// placeIn finds FILE:LINE as Slipway and Go write it. Only the workspace can
// tell that from a host and its port. A message leads from a key of the
// configuration to the cause, so a second file wins over the first.
func placeIn(workspace, text string) (file, line string) {
	for _, match := range place.FindAllStringSubmatch(text, -1) {
		name := path.Clean(match[1])
		if info, err := os.Stat(filepath.Join(workspace, name)); !filepath.IsLocal(name) || err != nil || !info.Mode().IsRegular() || name == file {
			continue
		}
		if file != "" {
			return name, match[2]
		}
		file, line = name, match[2]
	}
	return file, line
}

func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// inHTML makes text mean only itself in a summary. Markdown is not read inside
// an HTML block, which lasts until an empty line.
func inHTML(text string) string {
	return strings.ReplaceAll(html.EscapeString(inert(cut(text, maxAnnotation))), "\n", "<br>")
}

func tableSummary(title string, rows table, redact func(string) string) string {
	var out strings.Builder
	out.WriteString("<h3>" + inHTML(redact(title)) + "</h3>\n<table>\n")
	for i, row := range rows {
		if out.Len() > maxSummary {
			fmt.Fprintf(&out, "<tr><td>%d more in the log</td></tr>\n", len(rows)-i)
			break
		}
		out.WriteString("<tr>")
		for _, cell := range row {
			text := inHTML(redact(cell))
			if strings.HasPrefix(cell, "https://") && !strings.ContainsAny(cell, " \n") {
				text = `<a href="` + text + `">` + text + "</a>"
			}
			out.WriteString("<td>" + text + "</td>")
		}
		out.WriteString("</tr>\n")
	}
	return out.String() + "</table>\n\n"
}

func failureSummary(problems []string, redact func(string) string) string {
	var rows table
	for _, problem := range problems {
		rows.add(problem)
	}
	return tableSummary("Slipway stopped", rows, redact)
}
