"""The steps move the model the right way, and the losses are what their formulas say."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hone_training import rl, sft
from hone_training.episodes import Episode
from hone_training.loss import cispo_loss, sft_loss
from hone_training.policy import Policy
from hone_training.recipes import RL_RECIPES, SftRecipe
from hone_training.run_folder import RunState
from rows import searches_for, turn

RECIPE = replace(RL_RECIPES["launcher"], learning_rate=1e-3)


def test_the_better_episode_becomes_likelier_and_an_equal_group_is_dropped(session):
    rows = [turn("good", "keeper", 0.9), turn("bad", "rye bread", 0.1)]
    rows += [turn(name, name, 0.5, group="equal") for name in ("tower", "oil")]
    sampled = rl.read_round(session, rows, RECIPE, max_turns=40)
    [[good, bad]] = sampled.groups
    assert sampled.equal_groups == 1
    assert [good.advantage, bad.advantage] == pytest.approx([0.4, -0.4])

    policy = session.load_policy()
    rl.add_old_logprobs(policy, [good, bad])
    rl.take_steps(policy, sampled.groups, RECIPE)
    assert policy.fixed_logprobs(good).sum() > good.old_logprobs.sum()
    assert policy.fixed_logprobs(bad).sum() < bad.old_logprobs.sum()
    with policy.with_weights_of(session.run.checkpoint("base")):
        assert torch.allclose(policy.fixed_logprobs(good), good.old_logprobs)
    assert not torch.allclose(policy.fixed_logprobs(good), good.old_logprobs)


def test_the_cispo_loss_and_its_gradient_agree_with_a_separate_calculation(session):
    [batch] = rl.read_round(session, [turn("a", "keeper", 1.0), turn("b", "rye bread", 0.4)], RECIPE, 40).groups
    policy = session.load_policy()
    random = np.random.default_rng(0)
    kl_weight = 0.3
    terms = []
    ratios = []
    for sample in batch:
        logits = policy.model(input_ids=sample.ids[None].long()).logits[0].detach().double().numpy()
        own = np.array(
            [logits[at - 1, sample.ids[at]] - np.log(np.exp(logits[at - 1]).sum()) for at in sample.action_positions]
        )
        old, reference = own + random.normal(scale=1.5, size=(2, len(own)))
        sample.old_logprobs = torch.tensor(old)
        sample.reference_logprobs = torch.tensor(reference)
        ratios += list(np.exp(own - old))
        weight = np.minimum(np.exp(own - old), 5) * sample.advantage
        terms += list(-weight * own + kl_weight * (np.exp(reference - own) - (reference - own) - 1))

        logprobs = torch.tensor(own, requires_grad=True)
        cispo_loss(logprobs, sample, kl_weight).backward()
        assert logprobs.grad.numpy() == pytest.approx(-weight + kl_weight * (1 - np.exp(reference - own)))
    assert max(ratios) > 5, "no token was clipped"
    loss = policy.step(batch, partial(cispo_loss, kl_weight=kl_weight), 1e-3, lambda: None)
    assert loss == pytest.approx(np.mean(terms), rel=1e-3)


def test_sft_takes_its_loss_on_the_actions_alone_and_joins_turns_that_extend_each_other(session):
    first = turn("e", "keeper")
    second = turn(
        "e", "tower", prompt=[*first["prompt"], searches_for("keeper"), {"role": "tool", "content": "A lamp."}]
    )
    rebuilt = turn("e", "oil", prompt=[{"role": "user", "content": "A summary."}])
    joined, apart = session.new_packer().pack(
        "e", [session.encoder.of_teacher(row) for row in (first, second, rebuilt)]
    )
    call = '<tool_call>[{{"name": "search_corpus", "arguments": {{"query": "{}"}}}}]</tool_call><|im_end|>'.format
    decode = session.encoder.tokenizer.decode
    assert decode(joined.ids[joined.action_positions]) == call("keeper") + call("tower")
    assert decode(apart.ids[apart.action_positions]) == call("oil")

    policy = session.load_policy()
    ids = joined.ids.long()
    labels = torch.full_like(ids, -100).index_copy(0, joined.action_positions, ids[joined.action_positions])
    expected = policy.model(input_ids=ids[None], labels=labels[None]).loss.item()
    assert policy.step([joined], sft_loss, 1e-3, lambda: None) == pytest.approx(expected, rel=1e-4)


def test_sft_keeps_good_episodes_and_ends_the_same_after_it_was_stopped(new_session, monkeypatch, capsys):
    rows = [turn(word, word) for word in ("keeper", "tower", "oil")] + [turn("poor", "bread", 0.05)]
    recipe = SftRecipe(epochs=2, batch=2, learning_rate=1e-2)
    whole = new_session("whole")
    sft.train(whole, rows, recipe, save_every_seconds=300)
    assert "Kept 3 of 4 episodes" in capsys.readouterr().err

    stopped = new_session("stopped")
    step = Policy.step

    def stop_at_the_third(*arguments):
        if len(stopped.run.state.sft_losses) == 2:
            raise KeyboardInterrupt
        return step(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Policy, "step", stop_at_the_third)
        sft.train(stopped, rows, recipe, save_every_seconds=0)
    stopped.run.state = RunState(**json.loads((stopped.run.path / "state.json").read_text()))
    sft.train(stopped, rows, recipe, save_every_seconds=0)
    assert "Going on after step 2 of 4" in capsys.readouterr().err
    assert stopped.run.state.sft_losses == pytest.approx(whole.run.state.sft_losses)
    assert sorted(path.name for path in stopped.run.checkpoint("").iterdir()) == ["base", "sft"]


def test_the_recipes_differ_in_the_bonus_for_tools_and_the_penalty_for_turns():
    score = {"selection": 1.0, "discovery": 0.2, "tool_diversity": 0.5 * 3 / 6 - 0.08 * 3}
    episode = Episode("e", [turn("e", "q", 1.21, score=score, tools_used=3, turns_taken=32)])
    assert episode.reward(RL_RECIPES["launcher"], 128) == pytest.approx(1.21)
    assert episode.reward(RL_RECIPES["readme"], 40) == pytest.approx(1.2 + 0.125 - 0.24 - 0.01)
    assert Episode("e", [turn("e", "q", -0.5)]).reward(RL_RECIPES["readme"], 40) == -0.5


def test_an_epoch_takes_every_task_once():
    tasks = list(range(10))
    second_epoch = [rl.tasks_of_round(tasks, 4, done) for done in range(3, 6)]
    assert sorted(task for drawn in second_epoch for task in drawn) == tasks
    assert list(map(len, second_epoch)) == [4, 3, 3]
