package install

import "context"

// TakeOver adopts what Helm has installed, at the release that it is at, and
// undoes an interrupted step. It changes nothing else. The channel may be
// empty. With nothing installed, the result has no tag.
func (p Product) TakeOver(ctx context.Context, channel string, settings map[string]Settings) (Result, error) {
	return p.operate(ctx, func(ctx context.Context, s *session) error {
		if err := s.prepare(ctx, channel, false, wishes{byName: settings}); err != nil {
			return err
		}
		return s.carryOut(ctx, "install", func() ([]step, error) { return nil, nil })
	})
}
