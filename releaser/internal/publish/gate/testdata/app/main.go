// Command app is the workload of the gate's tests. It says which build it is,
// and then does as its argument says: serve, succeed, fail or panic.
package main

import (
	"fmt"
	"os"
	"time"
)

func main() {
	fmt.Println("build", os.Getenv("BUILD"))
	switch os.Args[1] {
	case "serve":
		time.Sleep(time.Hour)
	case "fail":
		fmt.Println("want 200, got 503")
		os.Exit(7)
	case "panic":
		panic("no database configured")
	}
}
