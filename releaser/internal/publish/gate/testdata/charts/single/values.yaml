server: {mode: serve}
test: {mode: succeed}
