// Guest is the only program of the small images that the tests of `run` make.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"time"
)

func main() {
	switch os.Args[1] {
	case "show":
		show(os.Args[2:])
	case "write":
		write(os.Args[2:])
	case "env":
		fmt.Printf("%q\n", os.Environ())
	case "rename":
		if err := os.Rename(os.Args[2], os.Args[3]); err != nil {
			panic(err)
		}
	case "count-interrupts":
		countInterrupts()
	}
}

// show prints the working directory and some files.
func show(paths []string) {
	dir, _ := os.Getwd()
	fmt.Printf("in %s.\n", dir)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			panic(err)
		}
		fmt.Printf("%s\n", content)
	}
}

// write tries to write each file, after expanding the variables in its path, and prints the outcome.
func write(paths []string) {
	for _, path := range paths {
		if err := os.WriteFile(os.ExpandEnv(path), []byte("written"), 0o644); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println("wrote", path)
		}
	}
}

// countInterrupts exits with the number of interrupts that came within a second of the first.
func countInterrupts() {
	interrupts := make(chan os.Signal, 10)
	signal.Notify(interrupts, os.Interrupt)
	fmt.Fprintln(os.Stderr, "ready")
	select {
	case <-interrupts:
	case <-time.After(20 * time.Second):
		os.Exit(0)
	}
	time.Sleep(time.Second)
	os.Exit(1 + len(interrupts))
}
