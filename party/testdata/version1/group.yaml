# A witan group. It is public. Do not edit it.
version: 1
id: "908667f9476f00ac7b465f851e8449d01e3e2608"
threshold: 2
combiner: "a"
members:
  - name: "a"
    nonce: "Q8JXSX4NnA3sHDDvkPVUw1bgSbXxPuqCw1Ll6fF7ZoQ"
    signing_key: "PCM77u5vxh3i_sXQ1I8OCMCgkp3ikJOdtZMvvXR1z6E"
    network_key: "Wie_8tZ8ZxoHCLeYyMuX00JWE-DGdxT3kP6fESOkvVE"
    seal_key: |
      ISqFmNCtxUBpIud_icwOOarIcbW6_0l35EeEdmNZHYsQ0dUQNwADi9VZ9xYUAgbA6eAq
      M1RC2pyh1nW2apE8C4RuqYZp0LcoBeNk6yeRuwrP27MGknAL4TSHsQBriSEaE3My6ukr
      Rhe8C6wiqkeMD-oyrpQVOBF10lh2T0FAAjK0xpa1s8e8ZFqUpSpwiph5F-F1eumx5iEi
      yCJkD9RJnyeeStwRKumImahewlHKOSaoZLE7xSlnPhdoJjx5wmI4z8cqPYTHVWaZhyiI
      i1VidxpV_2EcW1k1kJax-SN8fdyscVqXO6vFT3ab_WhRZbdM8oZ4ork-W0tpCxSW7_sD
      61KgkBvMyKo05YO_t7tQYelBEjsN4VmmPPcatIkheTVU5iwUG_ybzFC61PwenLoCIwsN
      sluD0yoxIVSH0JKK_lKbG8tInKS4Cqq71ELHPvJddwiRLsBYpkB-hKjEJhomh8UmKwgd
      4XSvJBCmFJifWMNcKlsLJiBxO_OpxebMTrE0l4SAGLvHrqIjfVRgbuQOyZyYpGgpimm7
      NQpKn7lZ3yYGofJfynRyr3UzpLhGlUKilBBTGYZjUsa_dTfOnVSnnxgSTMtiggWWfbiz
      P-do6brLxWdKaJqZWxWqK_SbeRm9bdFzfXhm7Cxn9SVhlkIuNJTAfGkS0RYzAjzActeZ
      F5atSksUbHuOmLsR6TVa7FU4cRdXGPQutxKUmouf7qIs0ZZ1x2ppLerLkVTFo-QN3bo2
      l7UhWFpjYTpDULkJvrPLMWSonRCwIvIBeUqjn8g3oVDAaxyINDw6f7mLLDRfQjcZO9Ep
      rFm7UXs-Z4uON7CWS2DLatZ5qyCla6QAVZqVh7dwsUoX_Na-0afB7lqTt8IthFNkBSUf
      ZDIot6gSBsWrYdOD22uRFwg7hSyn-TZUh6URTOJdrqwJWlsjHeZeU6G0EOzHmTBVQUll
      D3vPj-K3sds6KLS1XtZ-oCQQ8Re-aCdYBXIkdNNgyhyPuYuuEwCiIQO_z2G0EqidgQEi
      FamnJ-CBV0qLDXsPO2KlVcacruuGTIuPdyASssDBiVaNzGkZsKZRxneldNuHhrQYn3y4
      HDFeAtMSMzR7UtiHSfKkUOST_XtoHHyadYgmVzivQeoggpN7m7glGUOY3PWpumVOyTBd
      _hE6pwWrSiBBtFMhcpNkcVmI3qG7K_yPaCUrgxYHoJBZ67RUUlY5uRFZ7NmznSqEKDG6
      aUSFu-p7OiKSwlak44WbLFuPIZJ823iK5PJneWS0cxCmU2iee_o5J1Rn0FQwauFmJyp6
      mnkDZWx5ags90IigiONtNiHD_MimKVRlmDZ7xRq4fGKx1ldh7LJN_Pgd41rOS-p6NxCW
      8aA7vUECIrKmRzKJjNc3dYWAJig5pwhZHXNG2DBC2EOjxmrMHjTByPaPyVaMbdIFP_qH
      avIr_NpqstYDb-LH47NkdrZyy5iZD6GTmcjKuTXJGHgHB1dxKrpk7SQ76YfDnlrMrjYp
      ZSa7O8MPCcJ8B7Az7NFaOFC0dYyyQnAZlhCehaishBMOWfXRfzGU6rPR-a12ZxDwHakD
      Yag51DKvrPxeF8ThdW6R2CXOTIlM91PHPNB4BH-dY1gWh-gRgnO3GQOgbQ
    signature: |
      __Ac6o6MWMwxjHlQ4Ki3ZC9adDl1uzdKraL8oYWh0TSJYnAvFeE_Lf0mfkKUe0LpOxt_
      fpQkdZNtYDacPALWAA
  - name: "b"
    nonce: "kA8Ha-tCeR275AgxxH2at0RwTCG_tlKlaljG5DIw2zc"
    signing_key: "9AXYxt8rDe0S9MVvfusdhSBHthpLUHdfQN5X4s4oizQ"
    network_key: "o8ARfSz7EVUZF1skNAr3RCgqi3o2BkvPuemrwOzD7Fc"
    seal_key: |
      vZUFYLAIgwbEzlOF3KV-YNat3orGeqq5kLRHPoIiCQaIzCoDILeNCjOSejSOZfacp_mu
      _gIAyvihsfcHiHUNzrTJnzlA2NWut4wJxjKj2ZN2sgU2ICdKdEOYoUMlDmefIOKfJKGx
      r6dSexAW8PFQ5XWay3sUDcI_iGMjYoPD_0N2dOUco4UnOCTKfDaUvpyup4wKOIRsc9k0
      GCtgfPdPyjgh-cC_i4SxuMNQRWyC2OtakntDXMIo3BunyNHCnHJBBTWRjfeQBtYkWFmU
      VUKYUxwI9cWTdSZMvHMRhDtKVzqKBBAN6vV4HiFyJMegvIYcjvOw1JPCunOnCsCzH8k6
      PqDGTWujkSlOBvV_G8SRg_Q2u5oeiBkaYlhg5HCk-jx5PAVnRyGH6kSrAjxO9epw4rl0
      XxwpPruXKfZ5CEK2UlG6PQGj9SWobPuOsJQaOCgU2dZfTSmYkHp-tVSWqxMIuHikZGcn
      Ftk_lOqFQOGcgRmHBaLM9wuj25U1d5Ylz_gf4RYYAK2kh4Y2OOq6X4AEfyELMLk8CXtL
      pagGJ_E2GDu8UjuW8gQKdoqG-zB0kOPBVjDDARa1GJRvkQIS1CyLeksXvgSjkptHnBRN
      _RK3aSNU0LhPlpmZzYNj1KE9z3NmT9ScNGoCy5xuM0PHRMBFMUQwhzV5WwRM0gaT1lAj
      5CM1TawG-VBYluh1Lzsm9KIQq7oMQ6ev9eWK0ram57kxt0MEy-NXzFwtp8PGOpdVrbaF
      PMpD9ovDVtNdGoJyITyEuSd5h8mODiQVduCNiQgRogQ3SZGkwSIe2ommt-xJswqo_pQM
      ZYS3eaKUV2YH26PADEELhYaXxlUI1nykEvh5rUiVH8F8dmN2WHlNwgojh_IVwNAw_HVd
      zEqZPhqtkPUMDcrED8x7TFEaNuON8oi8wVUcu5Gahoele0p3fGlKKLO-LmupdVlqBeii
      4bkltBBAr7ZsBgZOldAxMcZHzayX-BIar-wCVMOxKLplWzN2BjrJmgFq0vB6rKNzSuI1
      IfZasfnKuFKFHFmMDhOKdDdHWmYPJ6WzqROYsJQFKBAVX0J9YPotmVi3_AOt1BwVwlgN
      3yVAuMgQAcPK-CqeBgtjOeuzJTJeOAMg7yLHwNQ5FXqng1e15XloOxlvt1e-FXoD_6tZ
      oHI1-FBINbQSITpSFkkYyXcinGQxZ9xxXBc5a6xymgnKl9dVupoSYyVBbITDm9Kaj4lZ
      paQw4Moixsk6bippAFQM2cyEQTVDlteq6suq6wbL3yCq22xUHqJW28wTUdyYnPQ9ajYm
      pdkT1ncPMrgkwQRROBwZs3YimiAIG1Vt6ErH6gUWuCNmTJMKjXVIXXA46fe_WYWdrNYL
      8FOkQIy3vITFVJYoMoQv9ehUP3J8zPanfsG9EiIEGFoVsYWtPMrMJwW9l4NP7IwHcSEk
      avnMLVnEXgJCRlwFjxRoxFWbU_pIoGIpnOKzjRq7JWVWqJhdbALMZYci86esmOcB2IkI
      vJQbUckdyqUhzWjG9AGTzFWtAlMbBauTdglK_pknaynnou2N3eQDpPVrUh2o7DRUs1lq
      f6y8KASbh6nOUlzX-YMeXATJEKUDR1zaQZEkKvhXVhm4hkuRh3UAHGx4YQ
    signature: |
      KxeHhm7Yi0PKR-btKt-I-UT_-yHm3QkQb1pC5SPadQbKGxOcDg_UWHxUNuYJmpdLMycA
      hKkvYKP97v8crfGVBw
