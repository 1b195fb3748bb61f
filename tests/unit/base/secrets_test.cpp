#include "base/secrets.hpp"

#include <gtest/gtest.h>

#include <random>

#include "base/text.hpp"

namespace gputare {
namespace {

using Command = std::vector<std::string>;

TEST(Secrets, AreMaskedInALineOfShell) {
  const std::pair<std::string, std::string> cases[] = {
      {"serve --api-key X --port 80", "serve --api-key *** --port 80"},
      {"serve --api_key \\\n  'a b' c", "serve --api_key \\\n  '***' c"},
      {"HF_TOKEN=X python a.py; echo done", "HF_TOKEN=*** python a.py; echo done"},
      {"export PGPASSWORD=a'b c'd && psql", "export PGPASSWORD=*** && psql"},
      {"docker run -e \"AWS_SECRET_ACCESS_KEY=a b\" image",
       "docker run -e \"AWS_SECRET_ACCESS_KEY=***\" image"},
      {"srun --export=ALL,WANDB_API_KEY=X ./a", "srun --export=ALL,WANDB_API_KEY=*** ./a"},
      {"git clone https://ana:p@ss@host/a@b", "git clone https://ana:***@host/a@b"},
      {"get s3://id:a/b+c@bucket/x", "get s3://id:***@bucket/x"},
      {"pip install https://0123456789abcdef0123@host/x", "pip install https://***@host/x"},
      {"get 'https://host/x?a=1&access_token=X&b=2'", "get 'https://host/x?a=1&access_token=***&b=2'"},
      {"curl -H 'Authorization: Bearer X' url", "curl -H 'Authorization: Bearer ***' url"},
      {"curl -H \"x-api-key:X\" -u ana:X url", "curl -H \"x-api-key:***\" -u *** url"},
      {R"(a --extra '{"apiKey": "X", "n": 1}')", R"(a --extra '{"apiKey": "***", "n": 1}')"},
      {R"(a "{\"password\":\"X\"}" b)", R"(a "{\"password\":\"***\"}" b)"},
      {"python -c \"login(token = 'X')\"", "python -c \"login(token = '***')\""},
      {"HF_TOKEN_READ=X API_KEY_2=X a --pass X -Dapi.key=X",
       "HF_TOKEN_READ=*** API_KEY_2=*** a --pass *** -Dapi.key=***"},
      {"get 'https://h/m?X-Amz-Signature=X&sig=X&key=X&n=1'",
       "get 'https://h/m?X-Amz-Signature=***&sig=***&key=***&n=1'"},
      {R"(a '{"api_keys":["X","Y"],"n":1}')", R"(a '{"api_keys":[***],"n":1}')"},
      {R"(python -c 'os.environ["HF_TOKEN"]="X"')", R"(python -c 'os.environ["HF_TOKEN"]="***"')"},
      {"curl -uana:X https://u:\"X\"@h", "curl -u*** https://u:***@h"},
      {R"(sh -c 'a --api-key '"'"'X y'"'"' b')", R"(sh -c 'a --api-key '"'"'***'"'"' b')"},
      {"a --model_args name=x,token=X,dtype=auto", "a --model_args name=x,token=***,dtype=auto"},
      {"sshpass -p X ssh -p 22 host", "sshpass -p *** ssh -p 22 host"},
      {"a hf_abcdefghijklmnopqrstuvwxyzABCDEFGH b", "a *** b"},
  };
  for (const auto& [line, want] : cases) {
    EXPECT_EQ(masked_line(line), want);
    EXPECT_EQ(masked({"bash", "-lc", line}).back(), want);
    EXPECT_EQ(masked_line(want), want);
  }
}

TEST(Secrets, ReachToTheEndOfAnArgument) {
  EXPECT_EQ(masked({"a", "--password", "-x y;z", "b"}), (Command{"a", "--password", "***", "b"}));
  EXPECT_EQ(masked({"env", "DB_PASS=x y;z", "b"}), (Command{"env", "DB_PASS=***", "b"}));
  EXPECT_EQ(masked({"a", "--token=123", "--api-key", "456"}),
            (Command{"a", "--token=***", "--api-key", "***"}));
  EXPECT_EQ(masked({"--api-key", "a", "0123456789abcdef", "model"}),
            (Command{"--api-key", "***", "***", "model"}));
  EXPECT_EQ(masked({"-H", "Cookie: a=1; b=2"}), (Command{"-H", "Cookie: ***"}));
}

TEST(Secrets, OrdinaryArgumentsStay) {
  for (const std::string line :
       {"--max-tokens 4096 --max_new_tokens=128 --tokenizer gpt2 --num-token 5 MAX_TOKEN=8 --token-budget 9",
        "--eos-token </s> --pad_token=[PAD] --text-key body --sort-key name --key-size 128 --keys a,b",
        "--api-key-file k.txt --password-stdin x --no-password db --use-auth-token --batch 4 --auth=false",
        "--pass forward --passes 3 PWD=/home/ana TOKENIZERS_PARALLELISM=false --author ana",
        "http://localhost:8000/v1/a@b git@host:repo ssh://git@host/x http://[::1]:80/ image@sha256:12ab",
        "docker run -u 1000:1000 -p 80:80 -e HF_TOKEN image",
        "--model hf_DistilBert --commit 2dc67d4adc418edda20c"}) {
    EXPECT_EQ(masked_line(line), line);
    const auto pieces = split(line, ' ');
    const Command words{pieces.begin(), pieces.end()};
    EXPECT_EQ(masked(words), words);
  }
}

TEST(Secrets, AnyTextIsTakenAndAValueAtItsStartIsMasked) {
  const std::string pieces[] = {"\"", "'", "\\",    " ",  "=",  ":",    "://",
                                "@",  "/", "token", "--", "\n", "\xff", "a"};
  std::mt19937 random{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed)
  for (int round = 0; round < 5000; ++round) {
    std::string line = "--password hunter2 ";
    for (int piece = 0; piece < 12; ++piece) line += pieces[random() % std::size(pieces)];
    ASSERT_TRUE(masked_line(line).starts_with("--password *** ")) << line;
  }
}

}  // namespace
}  // namespace gputare
