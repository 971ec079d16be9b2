package version

import "regexp/syntax"

// overlap returns a shortest name that fits both grammars, if there is one.
//
// Trying examples would miss pairs such as "v{semver}" and "v{semver}-edge", so
// it runs the two patterns' automata side by side over every possible input.
func overlap(a, b *grammar) (name string, found bool) {
	const alphabet = "1234567890abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ._/+@-"
	type pair struct{ a, b uint32 }
	progA, progB := a.automaton(), b.automaton()
	start := pair{uint32(progA.Start), uint32(progB.Start)}
	reachedBy := map[pair]string{start: ""}
	for queue := []pair{start}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		for _, x := range steps(progA, at.a) {
			for _, y := range steps(progB, at.b) {
				if x.Op == syntax.InstMatch && y.Op == syntax.InstMatch {
					return reachedBy[at], true
				}
				next := pair{x.Out, y.Out}
				if _, seen := reachedBy[next]; seen {
					continue
				}
				for _, r := range alphabet {
					if x.MatchRune(r) && y.MatchRune(r) {
						reachedBy[next] = reachedBy[at] + string(r)
						queue = append(queue, next)
						break
					}
				}
			}
		}
	}
	return "", false
}

func (g *grammar) automaton() *syntax.Prog {
	// Neither call can fail: package regexp has made both on the same text.
	tree, _ := syntax.Parse(g.pattern.String(), syntax.Perl)
	prog, _ := syntax.Compile(tree.Simplify())
	return prog
}

// steps returns the instructions that read a rune or accept, and that pc leads
// to without input. It ends because no loop in a grammar matches empty text.
func steps(prog *syntax.Prog, pc uint32) []*syntax.Inst {
	switch inst := &prog.Inst[pc]; inst.Op {
	case syntax.InstAlt, syntax.InstAltMatch:
		return append(steps(prog, inst.Out), steps(prog, inst.Arg)...)
	case syntax.InstCapture, syntax.InstEmptyWidth, syntax.InstNop:
		return steps(prog, inst.Out)
	default:
		return []*syntax.Inst{inst}
	}
}
