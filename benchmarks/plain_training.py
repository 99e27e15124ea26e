"""The usual way to train Rewarding Doubt: generate, score under both models, and make PPO's passes in full."""

import time
from functools import partial

import torch

from calibrant.doubt.job import Plan
from calibrant.doubt.objectives import Batch, Outputs, format_loss, ppo_loss, roll_out
from calibrant.doubt.reward import rewards


def left_padded(prompts: list[list[int]], device: torch.device) -> dict[str, torch.Tensor]:
    width = max(map(len, prompts))
    tokens = [[0] * (width - len(prompt)) + prompt for prompt in prompts]
    mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
    return {"input_ids": torch.tensor(tokens, device=device), "attention_mask": torch.tensor(mask, device=device)}


def plain_loop(network, plan: Plan, prompts: list[list[int]], labels: list[bool]) -> float:
    """Return the examples a second, for one epoch of a network that has its adapter."""
    value_head = torch.nn.Linear(network.config.hidden_size, 2, device=network.device)
    optimizer = torch.optim.Adam([*value_head.parameters(), *(w for w in network.parameters() if w.requires_grad)])
    digits, start = [tokens[0] for tokens in plan.action_tokens], time.perf_counter()

    def outputs_for(inputs: dict[str, torch.Tensor]) -> Outputs:
        output = network(**inputs, logits_to_keep=1, output_hidden_states=True)
        numbers = output.logits[:, -1].float().log_softmax(1)[:, digits]
        values = value_head(output.hidden_states[-1][:, -1].float())
        return Outputs(numbers.log_softmax(1), numbers.logsumexp(1), values)

    for first in range(0, len(prompts), plan.batch_size):
        inputs = left_padded(prompts[first : first + plan.batch_size], network.device)
        correct = torch.tensor(labels[first : first + plan.batch_size], device=network.device)
        read = partial(outputs_for, inputs)
        network.generate(**inputs, max_new_tokens=2, do_sample=True, pad_token_id=0)
        with torch.no_grad(), network.disable_adapter():
            batch = Batch(correct, rewards(correct, plan.reward_scale), read().log_chances, plan.kl)
        rollout = None
        for _ in range(plan.passes):
            outputs = read()
            rollout = rollout or roll_out(outputs, batch, plan, torch.Generator())
            loss = ppo_loss(outputs, batch, rollout, plan)[0] + format_loss(outputs)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        loss.item()  # waits for a GPU
    return len(prompts) / (time.perf_counter() - start)
