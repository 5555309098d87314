package party

import (
	"context"
	"errors"

	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/party/internal/store"
)

// vet answers a proposal that needs no person: by the policy, by the callback
// or, at a new member, by its having been started with the proposed group.
func (n *Node) vet(ctx context.Context, v *view) {
	err := n.decide(ctx, v)
	id := v.ID().String()
	failed, _ := errors.AsType[*jobs.Error](err)
	if forbidden, ok := errors.AsType[forbiddenError](err); ok {
		err = n.refuse(id, CodeRejected, forbidden.reason)
	} else if failed != nil && failed.Code == jobs.CodeBadData && len(failed.Parties) == 1 && failed.Parties[0] == n.card.Name {
		err = n.refuse(id, jobs.CodeBadData, "the data of "+n.card.Name+" does not suit the job; `witan job approve` there says why")
	}
	if errors.As(err, new(*store.FileError)) {
		n.stopOn(err)
	} else if err != nil && ctx.Err() == nil && !errors.Is(err, ErrConflict) {
		n.log.Warn("left a job unanswered", "job", id, "err", err)
	}
}

func (n *Node) decide(ctx context.Context, v *view) error {
	me := n.card.Name
	if v.isChange() {
		if v.Group.Has(me) {
			return nil
		}
		_, err := n.approve(ctx, v, nil, "approve", "by starting with the new group, ")
		return err
	}
	if n.policy != nil {
		if err := n.permit(ctx, v, v.facts(), v.isParty(me)); err != nil {
			return err
		}
	}
	if !v.requires(me) {
		return nil
	}
	source, decided := n.policy.Automatic(v.job)
	how := "by policy, "
	if !decided {
		if n.config.Approve == nil {
			return nil
		}
		review, err := n.review(ctx, v)
		if err != nil {
			return err
		}
		source, err = n.config.Approve(ctx, review)
		if errors.Is(err, ErrUndecided) || ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return n.refuse(review.ID, CodeRejected, err.Error())
		}
		how = "by callback, "
	}
	if !v.isParty(me) {
		source = nil
	}
	_, err := n.approve(ctx, v, source, "approve", how)
	return err
}
