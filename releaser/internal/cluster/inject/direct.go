package inject

import "text/template/parse"

// A directPatch is a template whose actions are all plain fields, such as
// {{ .Images.proxy }}. Most are, and looking those up is much faster than running the template.
type directPatch struct {
	outline *outline
	fields  [][]string // by the number of their hole
}

// newDirectPatch takes a template that has no branches. It returns nil if one of its actions does more.
func newDirectPatch(list *parse.ListNode, o *outline) *directPatch {
	if len(list.Nodes) >= maxSteps {
		return nil
	}
	d := &directPatch{outline: o}
	for _, node := range list.Nodes {
		action, ok := node.(*parse.ActionNode)
		if !ok {
			continue
		}
		commands := action.Pipe.Cmds
		field, ok := commands[0].Args[0].(*parse.FieldNode)
		if !ok || len(commands) > 1 || len(commands[0].Args) > 1 || len(action.Pipe.Decl) > 0 {
			return nil
		}
		d.fields = append(d.fields, field.Ident)
	}
	return d
}

// values reports false if the template has to run after all, to say what is missing or too large.
func (d *directPatch) values(data Object) (values filling, ok bool) {
	if d == nil {
		return nil, false
	}
	values = make(filling, len(d.fields))
	bytes := len(d.outline.text)
	for i, field := range d.fields {
		values[i] = dig(data, field...)
		if bytes += size(values[i]); isMissing(values[i]) || bytes > maxBytes {
			return nil, false
		}
	}
	return values, true
}
