package gobuild

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A program is a main package and its surroundings. Paths are absolute.
type program struct {
	dir        string
	moduleDir  string
	modulePath string
	workFile   string // the value of GOWORK
}

// relative names the main package as seen from its module's root.
func (p program) relative() string {
	return "." + filepath.ToSlash(strings.TrimPrefix(p.dir, p.moduleDir))
}

func (b *Builder) locate(main string) (program, error) {
	dir, err := filepath.EvalSymlinks(filepath.Join(b.source, filepath.FromSlash(main)))
	if err != nil {
		return program{}, fault.Invalid("there is no folder %s\nName the main package's folder, such as ./cmd/app, and commit it.", main)
	}
	if below, err := filepath.Rel(b.source, dir); err != nil || !filepath.IsLocal(below) {
		return program{}, fault.Invalid("%s leads out of the repository\nName a folder inside it.", main)
	}
	if !slices.ContainsFunc(goFiles(dir), mayBeMain) {
		return program{}, fault.Invalid("%s is not a folder with a main package\nName the folder that holds func main.", main)
	}
	modFile, data, err := b.nearest(dir, "go.mod")
	if err != nil {
		return program{}, err
	}
	if modFile == "" {
		return program{}, fault.Invalid("the repository has no go.mod in or above %s\nRun \"go mod init\" and commit the result.", main)
	}
	p := program{dir: dir, moduleDir: filepath.Dir(modFile), modulePath: modfile.ModulePath(data)}
	p.workFile, err = b.workspace(p.moduleDir)
	return p, err
}

// workspace returns the tree's go.work if that uses the module, else "off". Left
// to itself, Go would search above the tree, and fail on a module left out.
func (b *Builder) workspace(moduleDir string) (string, error) {
	file, data, err := b.nearest(moduleDir, "go.work")
	if err != nil || file == "" {
		return "off", err
	}
	work, err := modfile.ParseWork(file, data, nil)
	if err != nil {
		return file, nil //nolint:nilerr // The toolchain may know newer syntax, and else explains the fault.
	}
	for _, use := range work.Use {
		if filepath.Join(filepath.Dir(file), use.Path) == moduleDir {
			return file, nil
		}
	}
	return "off", nil
}

// nearest reads the file called name in dir or else the closest one above it in
// the tree. The path is empty if there is none.
func (b *Builder) nearest(dir, name string) (path string, data []byte, err error) {
	for ; ; dir = filepath.Dir(dir) {
		path = filepath.Join(dir, name)
		if data, err = textfile.ReadFile(path, MaxFileSize); !errors.Is(err, fs.ErrNotExist) {
			return path, data, err
		}
		if dir == b.source {
			return "", nil, nil
		}
	}
}

// goFiles lists the files of the package in dir, for every platform and tag.
func goFiles(dir string) []string {
	entries, _ := os.ReadDir(dir) // what cannot be read holds no package
	var files []string
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") && name[0] != '_' && name[0] != '.' {
			files = append(files, filepath.Join(dir, name))
		}
	}
	return files
}

// mayBeMain leaves a file that does not parse to the compiler, which says more.
func mayBeMain(file string) bool {
	parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.PackageClauseOnly|parser.ParseComments)
	return err != nil || parsed.Name.Name == "main" && !ignored(parsed)
}

// ignored recognises a generator that sits in a library's folder.
func ignored(file *ast.File) bool {
	return slices.ContainsFunc(file.Comments, func(group *ast.CommentGroup) bool {
		return slices.ContainsFunc(group.List, func(c *ast.Comment) bool { return c.Text == "//go:build ignore" })
	})
}
