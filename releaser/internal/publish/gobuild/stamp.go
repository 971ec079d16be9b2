package gobuild

import (
	"context"
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
)

// checkStamps looks for each stamp's variable in the source, because the linker
// ignores one that it cannot find. It returns the stamps whose package is not
// in the program's module.
func (p program) checkStamps(stamps []string) (elsewhere []string, err error) {
	var errs []error
	for _, stamp := range stamps {
		pkg, variable := splitStamp(stamp)
		dir := p.packageDir(pkg)
		switch {
		case dir == "":
			elsewhere = append(elsewhere, stamp)
		case dir == p.dir && pkg != "main":
			errs = append(errs, fault.Invalid("stamp %s.%s would have no effect: the linker calls this package main\nWrite main.%s.", pkg, variable, variable))
		default:
			errs = append(errs, checkVariable(dir, pkg, variable))
		}
	}
	return elsewhere, errors.Join(errs...)
}

func (p program) packageDir(pkg string) string {
	if pkg == "main" {
		return p.dir
	}
	below, inModule := strings.CutPrefix(pkg+"/", p.modulePath+"/")
	if dir := filepath.Join(p.moduleDir, below); inModule && len(goFiles(dir)) > 0 {
		return dir
	}
	return ""
}

// checkForeignStamps asks Go where the packages of other modules are. It follows
// the build, which has downloaded them.
func (b *Builder) checkForeignStamps(ctx context.Context, p program, t Target, stamps []string) error {
	if len(stamps) == 0 {
		return nil
	}
	args := []string{"list", "-e", "-find", "-f", "{{.ImportPath}}={{.Dir}}"}
	for _, flag := range t.Flags {
		if strings.HasPrefix(flag, "-mod=") || strings.HasPrefix(flag, "-modfile=") {
			args = append(args, flag)
		}
	}
	for _, stamp := range stamps {
		pkg, _ := splitStamp(stamp)
		args = append(args, pkg)
	}
	out, err := b.run(ctx, p, t, args...)
	if err != nil {
		return err
	}
	var errs []error
	for _, stamp := range stamps {
		pkg, variable := splitStamp(stamp)
		if dir := lookup(strings.Split(out, "\n"), pkg); dir != "" {
			errs = append(errs, checkVariable(dir, pkg, variable))
		} else {
			errs = append(errs, fault.Invalid("stamp %s.%s would have no effect: the build has no package %s\nWrite the package's full import path.", pkg, variable, pkg))
		}
	}
	return errors.Join(errs...)
}

// checkVariable passes if any file of the package, for whichever platform,
// declares a variable that the linker can set.
func checkVariable(dir, pkg, variable string) error {
	problem := "the package has no such variable"
	for _, file := range goFiles(dir) {
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)
		if err != nil {
			return nil //nolint:nilerr // The compiler says more, if it needs this file at all.
		}
		switch kind, value := declaration(parsed, variable); {
		case kind == token.CONST:
			problem = "it is a constant"
		case kind == token.VAR && isCall(value):
			problem = "a function call overwrites it when the program starts"
		case kind == token.VAR:
			return nil
		}
	}
	return fault.Invalid("stamp %s.%s would have no effect: %s\nName a variable that is declared as in: var %s string", pkg, variable, problem, variable)
}

// declaration finds the package-level variable or constant called name.
func declaration(file *ast.File, name string) (token.Token, ast.Expr) {
	for _, decl := range file.Decls {
		group, ok := decl.(*ast.GenDecl)
		if !ok || group.Tok != token.VAR && group.Tok != token.CONST {
			continue
		}
		for _, spec := range group.Specs {
			values := spec.(*ast.ValueSpec)
			switch i := slices.IndexFunc(values.Names, func(id *ast.Ident) bool { return id.Name == name }); {
			case i >= 0 && len(values.Values) == 0:
				return group.Tok, nil
			case i >= 0:
				return group.Tok, values.Values[min(i, len(values.Values)-1)]
			}
		}
	}
	return token.ILLEGAL, nil
}

func isCall(value ast.Expr) bool {
	call, ok := value.(*ast.CallExpr)
	if !ok {
		return false
	}
	name, ok := call.Fun.(*ast.Ident)
	return !ok || name.Name != "string"
}
